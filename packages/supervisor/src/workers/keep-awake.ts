import { execa } from "execa";

/** Each holds off idle sleep while `cat` runs, and `cat` ends with its stdin, so also if the supervisor is killed. */
const INHIBITORS: Partial<Record<NodeJS.Platform, [string, ...string[]]>> = {
  darwin: ["caffeinate", "-i", "cat"],
  linux: ["systemd-inhibit", "--what=idle", "--who=fabro", "--why=A run is at work", "cat"],
};

/** Holds off idle sleep while anyone asks, where the system offers that. */
export class KeepAwake {
  readonly #holders = new Set<object>();
  #release: (() => void) | undefined;
  #isOffered = true;

  set(holder: object, isAtWork: boolean): void {
    if (isAtWork) this.#holders.add(holder);
    else this.#holders.delete(holder);
    const [file, ...args] = INHIBITORS[process.platform] ?? [];
    if (this.#holders.size === 0) {
      this.#release?.();
      this.#release = undefined;
    } else if (!this.#release && this.#isOffered && file) {
      const inhibitor = execa(file, args, { stdout: "ignore", stderr: "ignore", reject: false });
      this.#release = () => inhibitor.stdin.end();
      void inhibitor.then(({ failed }) => {
        this.#isOffered = !failed;
      });
    }
  }
}
