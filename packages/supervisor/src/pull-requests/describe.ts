// The title, body and commit message of a run's work: from a model if the run's own can be reached, else from its summary.
import { createHash } from "node:crypto";
import { inertOnGitHub } from "@fabro/format";
import type { RoundPlan } from "@fabro/git";
import { Catalog, type ModelChoice } from "@fabro/models";
import type { Description, Environment, JournalEvent, Redactor, Replies } from "@fabro/protocol";
import {
  applyToReplies,
  emptyReplies,
  excerpt,
  fence,
  keepHeadAndTail,
  messageOf,
  passedCap,
  SCRIPTED,
  summaryIn,
} from "@fabro/protocol";
import type { DescribeQuestion } from "../jobs/describe-thread.ts";
import type { Jobs } from "../jobs/jobs.ts";
import { redactorFor } from "../runs/redact-spec.ts";
import type { Run } from "../runs/run.ts";
import { readRecord, updateRecord } from "./record.ts";

const MAX_TITLE_LENGTH = 72;
const MAX_TEXT_BYTES = 12_000;

export interface RunStory {
  replies: Replies;
  /** The last agent's. With `program`, the model may be one that only that program knows. */
  agent?: ModelChoice & { program?: string };
}

export async function storyOf({ journal }: Run): Promise<RunStory> {
  const story: RunStory = { replies: emptyReplies() };
  for await (const line of journal.linesFrom(2)) {
    if (!/"(?:agent\.message|agent\.session\.started|stage\.completed|stage\.failed)"/.test(line)) continue;
    const event: JournalEvent = JSON.parse(line);
    applyToReplies(story.replies, event);
    if (event.event === "agent.session.started") story.agent = event.properties;
  }
  return story;
}

/** Only the provider that has seen the work already is sent it. */
function modelFor({ state }: Run, { agent }: RunStory, env: Environment): ModelChoice | undefined {
  if (!agent || agent.provider === SCRIPTED || passedCap(state.billing)) return undefined;
  if (agent.program && state.spec.settings.agent_auth === "login") return undefined;
  const catalog = new Catalog(env);
  const choice = catalog.resolve(agent.program ? undefined : agent.model, agent.provider);
  return catalog.problemWith(choice) ? undefined : choice;
}

/** The first sentence, cut at a word. */
function titleFrom(text: string): string {
  const [first = ""] = text.replace(/^[#*\s]+/, "").split(/\n|(?<=\w)\.\s/, 1);
  const line = first.trim().replace(/\.$/, "");
  const title = line.length > MAX_TITLE_LENGTH ? `${line.slice(0, MAX_TITLE_LENGTH).replace(/\s+\S*$/, "")}…` : line;
  return (title.charAt(0).toUpperCase() + title.slice(1)).toWellFormed();
}

function fitToPublish({ title, body, commit_message }: Description, redactor: Redactor): Description {
  const safe = (text: string): string => inertOnGitHub(keepHeadAndTail(redactor.text(text.trim()), 2 * MAX_TEXT_BYTES));
  return { title: excerpt(safe(title), 200), body: safe(body), commit_message: safe(commit_message) };
}

/** Records the answer and its cost. */
async function askModel(run: Run, jobs: Jobs, question: DescribeQuestion, redactor: Redactor): Promise<Description> {
  const summary = run.summary();
  const key = createHash("sha256").update(question.text).digest("hex");
  const { described } = readRecord(summary);
  if (described?.key === key) return described.description;
  const answer = await jobs.describe(question);
  const description = answer.description && fitToPublish(answer.description, redactor);
  await run.exclusively((append) => append([{ event: "run.described", properties: answer.bill }]));
  updateRecord(summary, { described: description && { key, description } });
  if (!description) throw new Error("Its reply was not what was asked for.");
  return description;
}

/** With `isLater`, the diff is what follows an earlier round. Never rejects for a failure of the model. */
export async function describeWork(
  run: Run,
  jobs: Jobs,
  env: Environment,
  { diff, subjects, template, isLater }: Pick<RoundPlan, "diff" | "subjects" | "template"> & { isLater?: boolean },
): Promise<Description> {
  const { goal, graph } = run.state.spec;
  const story = await storyOf(run);
  const summary = keepHeadAndTail(
    (isLater ? story.replies.finals.at(-1) : summaryIn(story.replies)) ?? "",
    MAX_TEXT_BYTES,
  );
  const title = titleFrom((isLater && summary) || goal.trim() || summary || graph.name);
  const redactor = redactorFor(run.state.spec, env);
  const commit_message = `${title}\n\n${summary.replace(/\.$/, "") === title ? "" : summary}`;
  let described = fitToPublish({ title, body: summary, commit_message }, redactor);
  let warning: string | undefined;

  const choice = modelFor(run, story, env);
  if (choice) {
    const parts = {
      "The task": keepHeadAndTail(goal, MAX_TEXT_BYTES),
      "The agent's summary": summary,
      "Recent commits": subjects.join("\n"),
      "The template": isLater ? "" : template,
      [isLater ? "The diff, which follows earlier work on the task" : "The diff"]: diff,
    };
    const text = Object.entries(parts)
      .flatMap(([name, part]) => (part ? `## ${name}\n${fence(part)}` : []))
      .join("\n\n");
    try {
      described = await askModel(run, jobs, { choice, env, text: redactor.text(text) }, redactor);
    } catch (error) {
      warning = `${choice.model} wrote no description, so the agent's summary is used. ${excerpt(redactor.text(messageOf(error)), 200)}`;
    }
  }
  return { ...described, warning };
}
