// Saves steers as rules, and notices those that are worth saving.
import {
  excerpt,
  FabroError,
  type LineComment,
  type Remembered,
  type SteerRecord,
  textForComments,
} from "@fabro/protocol";
import { type Home, type RuleScope, type RulesFile, rulesFilesOf } from "@fabro/system";
import type { Run } from "../runs/run.ts";
import { PastSteers } from "../storage/past-steers.ts";

/** "Stop" and "carry on" are said in many runs, and make no rule. */
const TOO_SHORT = /^\S+(?:\s+\S+)?$/;

const checkoutOf = ({ state: { spec } }: Run): string => spec.repository_root ?? spec.source_directory;

/** Line numbers soon go out of date, so a rule names the first of the lines instead. */
function whereIs({ path, quote = "" }: LineComment): string {
  const [first] = /\S.*/.exec(quote) ?? [];
  return first ? `${path}, at "${excerpt(first, 80)}"` : path;
}

function ruleOf({ text, comments = [] }: SteerRecord): string {
  const places = comments.flatMap((comment) => (comment.text ? [] : whereIs(comment)));
  const own =
    text === textForComments(comments) ? [] : [places.length > 0 ? `In ${places.join(" and ")}: ${text}` : text];
  const remarks = comments.flatMap((comment) => (comment.text ? `In ${whereIs(comment)}: ${comment.text}` : []));
  return [...own, ...remarks].join("\n");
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
    if (steer.attachment || steer.comments || steer.images) return undefined;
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
