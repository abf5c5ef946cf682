import { type Command, InvalidArgumentError } from "commander";

export function wholeNumber(least: number): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
    return Number(text);
  };
}

export function seconds(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)s?$/.test(text)) throw new InvalidArgumentError("Give a number of seconds.");
  return Number.parseFloat(text);
}

export function nonBlank(text: string): string {
  if (text.trim() === "") throw new InvalidArgumentError("It is blank.");
  return text.trim();
}

/** Collects a repeated KEY=VALUE flag. */
export function pairs(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (key === undefined) throw new InvalidArgumentError("Write KEY=VALUE.");
  return { ...earlier, [key]: value };
}

/** Takes a command's arguments, then its options with the global ones. May resolve with an exit code. */
type Handler = (...args: never[]) => Promise<number | undefined> | Promise<void>;

/** Loads a command's code only when it runs, so that `steer` pays for nothing else. */
export function lazily(load: () => Promise<Handler>): (this: Command) => Promise<void> {
  return async function (this: Command) {
    const handler = (await load()) as (...args: unknown[]) => Promise<number | undefined>;
    process.exitCode = await handler(...this.processedArgs, this.optsWithGlobals());
  };
}
