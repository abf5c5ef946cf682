import { execa } from "execa";

/** Each prevents idle sleep while `cat` runs. `cat` exits when its stdin closes, even if the supervisor is killed. */
const INHIBITORS: Partial<Record<NodeJS.Platform, [string, ...string[]]>> = {
  darwin: ["caffeinate", "-i", "cat"],
  linux: ["systemd-inhibit", "--what=idle", "--who=fabro", "--why=A run is at work", "cat"],
};

/** Prevents idle sleep while any run is working, on systems that support it. */
export class KeepAwake {
  readonly #holders = new Set<object>();
  #release: (() => void) | undefined;
  #isSupported = true;

  set(holder: object, isWorking: boolean): void {
    if (isWorking) this.#holders.add(holder);
    else this.#holders.delete(holder);
    const [file, ...args] = INHIBITORS[process.platform] ?? [];
    if (this.#holders.size === 0) {
      this.#release?.();
      this.#release = undefined;
    } else if (!this.#release && this.#isSupported && file) {
      const inhibitor = execa(file, args, { stdout: "ignore", stderr: "ignore", reject: false });
      this.#release = () => inhibitor.stdin.end();
      void inhibitor.then(({ failed }) => {
        this.#isSupported = !failed;
      });
    }
  }
}
