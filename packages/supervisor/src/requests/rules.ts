// Saves steers as rules, and notices those that are worth saving.
import { FabroError, type Remembered, type SteerRecord, textForComments } from "@fabro/protocol";
import { type Home, type RuleScope, type RulesFile, rulesFilesOf } from "@fabro/system";
import type { Run } from "../runs/run.ts";
import { PastSteers } from "../storage/past-steers.ts";

/** "Stop" and "carry on" are said in many runs, and make no rule. */
const TOO_SHORT = /^\S+(?:\s+\S+)?$/;

const checkoutOf = ({ state: { spec } }: Run): string => spec.repository_root ?? spec.source_directory;

/** Line numbers soon go out of date, so a rule names only the files. */
function ruleOf({ text, comments = [] }: SteerRecord): string {
  const paths = [...new Set(comments.flatMap((comment) => (comment.text ? [] : comment.path)))];
  const own = text === textForComments(comments) ? [] : [paths.length > 0 ? `In ${paths.join(", ")}: ${text}` : text];
  return [...own, ...comments.flatMap((comment) => (comment.text ? `In ${comment.path}: ${comment.text}` : []))].join(
    "\n",
  );
}

export class Rules {
  readonly #home: Home;
  readonly #past: PastSteers;

  constructor(home: Home) {
    this.#home = home;
    this.#past = new PastSteers(home.pastSteers);
  }

  /** Safe to repeat. */
  remember(run: Run, steer: SteerRecord, scope: RuleScope): Remembered {
    if (steer.dropped === "withdrawn")
      throw new FabroError("invalid_request", "That steer was withdrawn, so it is not saved as a rule.");
    const [rule, file] = [ruleOf(steer), this.#filesOf(run)[scope]];
    return { rule, file: file.path, is_new: file.add(rule) };
  }

  /** An earlier run of this repository that got the same steer, unless the steer is a rule already. */
  earlierRunWith(run: Run, steer: SteerRecord): string | undefined {
    if (steer.attachment || steer.comments) return undefined;
    // Chinese and Japanese put no spaces between words.
    if (TOO_SHORT.test(steer.text) && !/\p{Ideographic}.{5}/u.test(steer.text)) return undefined;
    try {
      const earlier = this.#past.record(checkoutOf(run), steer.text, run.id);
      return earlier && !Object.values(this.#filesOf(run)).some((file) => file.has(steer.text)) ? earlier : undefined;
    } catch {
      // The steer is accepted by now, and must not look refused for want of a suggestion.
      return undefined;
    }
  }

  #filesOf(run: Run): Record<RuleScope, RulesFile> {
    return rulesFilesOf(checkoutOf(run), this.#home.root);
  }
}
