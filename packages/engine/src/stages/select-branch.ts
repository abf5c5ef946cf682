import { keepHeadAndTail, labelOf, withoutDirective } from "@fabro/protocol";
import type { StageContext } from "../run-context.ts";
import type { JoinedBranch } from "../state/lane.ts";
import { Isolation } from "./isolation.ts";

const MAX_SHOWN_BYTES = 48 * 1024;

const nameOf = ({ id, item_label }: JoinedBranch): string => item_label ?? id;

async function describe(stage: StageContext, branches: readonly JoinedBranch[]): Promise<string[]> {
  const { joinedBase } = stage.lane;
  const each = Math.max(600, Math.floor(MAX_SHOWN_BYTES / branches.length));
  const described: string[] = [];
  for (const [at, branch] of branches.entries()) {
    const { head_sha, status, reply = "" } = branch;
    const diff =
      joinedBase && head_sha && ((await Isolation.of(stage)?.diff(joinedBase, head_sha)) || "No file changed.");
    // Masked first, since a cut could leave half of a secret.
    const parts = [
      keepHeadAndTail(withoutDirective(reply), each / 3),
      diff && keepHeadAndTail(stage.run.redactor.text(diff), each),
    ];
    described.push([`=== ${at + 1}. ${nameOf(branch)} (${status}) ===`, ...parts].filter(Boolean).join("\n"));
  }
  return described;
}

/** Asks a person which branch to keep. `advice` is the reply of the join's model. Undefined if nobody answered. */
export async function askWhichBranch(
  stage: StageContext,
  branches: readonly JoinedBranch[],
  advice: string | undefined,
): Promise<JoinedBranch | undefined> {
  const { run, node, progress, scope, signal } = stage;
  const questionId =
    progress.questionId ??
    run.interviewer.ask(scope, {
      question: node.attrs.label && node.attrs.label !== node.id ? labelOf(node) : "Which branch should be kept?",
      stage: node.id,
      question_type: "multiple_choice",
      options: branches.map((branch, at) => ({ key: `${at + 1}`, label: nameOf(branch) })),
      allow_freeform: false,
      context_display: [advice, ...(await describe(stage, branches))].filter(Boolean).join("\n\n"),
    });
  const { answer } = await run.interviewer.answerTo(questionId, signal);
  return answer.kind === "selected" ? branches[Number(answer.key) - 1] : undefined;
}
