import { isFinished, plural, type RunSummary, shellQuote, shortId } from "@fabro/protocol";
import { printProgress } from "../../output.ts";
import { commandLineFor } from "../../self.ts";
import type { Composer } from "./composer.ts";
import type { Questions } from "./questions.ts";

/** Prints unsent text when a view closes, with the command that would send it. */
export function printUnsent(composer: Composer, questions: Questions, { run_id, status }: RunSummary): void {
  const id = shortId(run_id);
  const print = (lead: string, command: string, text: string): void => {
    printProgress(`${lead} To send it:`, "yellow");
    printProgress(`  ${commandLineFor(`${command} -- ${shellQuote(text)}`)}`, "cyan");
  };
  for (const { text, stage, attachment, comments = [], mayBeSent } of composer.unsent) {
    const lead = mayBeSent
      ? `The supervisor has not confirmed this steer; see fabro steers ${id}.`
      : "What you typed was not sent.";
    const steer = `steer ${id}${stage === undefined ? "" : ` --stage ${shellQuote(stage)}`}`;
    const kept = attachment ? "attachment is" : comments.length > 0 && !mayBeSent && "comments are";
    print(
      kept ? `${lead} Its ${kept} in fabro events ${id}.` : lead,
      isFinished(status) ? `continue ${id}` : steer,
      text,
    );
  }
  if (composer.imageCount > 0)
    printProgress(
      `The ${plural(composer.imageCount, "image")} that you attached went unsent. Give each with --image FILE.`,
      "yellow",
    );
  for (const words of questions.unsent)
    print("What you typed for a question is not known to have arrived.", `answer ${id}`, words);
}
