import { type Command, InvalidArgumentError } from "commander";

export function wholeNumber(least: number, most = Number.POSITIVE_INFINITY): (text: string) => number {
  return (text) => {
    if (!/^\d+$/.test(text) || Number(text) < least)
      throw new InvalidArgumentError(`Give a whole number, ${least} or more.`);
    if (Number(text) > most) throw new InvalidArgumentError(`The limit is ${most}.`);
    return Number(text);
  };
}

export function seconds(text: string): number {
  if (!/^(\d+\.?\d*|\.\d+)s?$/.test(text)) throw new InvalidArgumentError("Give a number of seconds.");
  return Number.parseFloat(text);
}

export function dollars(text: string): number {
  const [, amount] = /^\$?(\d+\.?\d*|\.\d+)$/.exec(text.trim()) ?? [];
  if (!(Number(amount) > 0)) throw new InvalidArgumentError("Give an amount in dollars, such as 5 or 0.50.");
  return Number(amount);
}

export function withCaps(command: Command): Command {
  return command
    .option("--max-cost <usd>", "pause before the first request after this much is spent", dollars)
    .option("--max-total-tokens <count>", "pause after this many tokens, cached ones included", wholeNumber(1));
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

/** Collects a repeated flag. */
export function several(text: string, earlier: string[] = []): string[] {
  return [...earlier, nonBlank(text)];
}

export const IMAGE_FLAG = ["--image <file>", "show a PNG, JPEG, GIF or WebP image; repeatable", several] as const;

/** Takes a command's arguments, then its options with the global ones. May resolve with an exit code. */
type Handler = (...args: never[]) => Promise<number | undefined> | Promise<void>;

/** Loads a command's code only when it runs, to keep start-up fast. */
export function lazily(load: () => Promise<Handler>): (this: Command) => Promise<void> {
  return async function (this: Command) {
    const handler = (await load()) as (...args: unknown[]) => Promise<number | undefined>;
    process.exitCode = await handler(...this.processedArgs, this.optsWithGlobals());
  };
}

export function onRun(program: Command, name: string, description: string): Command {
  return program
    .command(name)
    .description(description)
    .argument("<run>", "an id or id prefix, a run's name, a workflow's name, or `last`");
}
