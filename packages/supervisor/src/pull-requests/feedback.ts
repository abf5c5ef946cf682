// Turns what is new in a review into one steer, and the agent's answer into replies.
import { inertOnGitHub, mayHoldSecrets } from "@fabro/format";
import type { LineComment, Redactor, Review, Steer } from "@fabro/protocol";
import {
  byteLength,
  keepHeadAndTail,
  lastBytes,
  MAX_ATTACHMENT_BYTES,
  MAX_COMMENTS,
  MAX_COMMENTS_BYTES,
  placeOf,
} from "@fabro/protocol";
import { isTrusted, type Judge } from "./authors.ts";
import { type Comment, type Discussion, loginOf, type Thread } from "./discussion.ts";
import type { OwedReply } from "./record.ts";

const MAX_COMMENT_BYTES = 16_000;
const MAX_QUOTE_BYTES = 2000;
const MAX_REPLY_BYTES = 4000;
/** What a steer's text leaves for comments that are on no line. */
const MAX_GENERAL_BYTES = 32_000;
const OWN_REPLY = /^<!-- fabro:reply \S+ -->\s*$/m;

export const REVIEW_INTRO =
  "Your work is in a pull request. Do not commit or push: that is done for you when you finish.";

export const markerOf = (workspaceId: string, number: number): string =>
  `<!-- fabro:reply ${workspaceId}/${number} -->`;

/** The new comments of one thread, or one comment on the whole pull request. */
export interface Remark {
  thread?: Thread;
  comments: Comment[];
}

/** An edit makes it a comment that the user has not been shown. */
export const keyOf = ({ id, lastEditedAt }: Comment): string => (lastEditedAt ? `${id}@${lastEditedAt}` : id);

export async function newRemarks(
  { threads, reviews, comments }: Discussion,
  taken: readonly string[],
  judge: Judge,
): Promise<{ remarks: Remark[]; ignored: string[] }> {
  const all: Remark[] = [
    ...threads.filter(({ isResolved }) => !isResolved).map((thread) => ({ thread, comments: thread.comments.nodes })),
    ...[...reviews.filter(({ state }) => state === "COMMENTED" || state === "CHANGES_REQUESTED"), ...comments].map(
      (each) => ({ comments: [each] }),
    ),
  ];
  // The user sees their own review before they submit it.
  const isNew = ({ id, body, state, isMinimized }: Comment): boolean =>
    !taken.includes(id) && body.trim() !== "" && state !== "PENDING" && !isMinimized && !OWN_REPLY.test(body);
  const ignored = new Set<string>();
  const remarks: Remark[] = [];
  for (const { thread, comments: candidates } of all) {
    const trusted: Comment[] = [];
    for (const comment of candidates.filter(isNew)) {
      if (await isTrusted(comment, judge)) trusted.push(comment);
      else ignored.add(loginOf(comment.author) || "a deleted account");
    }
    if (trusted.length > 0) remarks.push({ thread, comments: trusted });
  }
  return { remarks, ignored: [...ignored] };
}

/** The lines that the thread is about, as the reviewer saw them: the end of its hunk. Undefined for a whole file. */
export function linesOf({
  path,
  diffSide,
  line,
  startLine,
  originalLine,
  originalStartLine,
  comments,
}: Thread): LineComment | undefined {
  const [first, last] = line === null ? [originalStartLine, originalLine] : [startLine, line];
  if (last === null) return undefined;
  const side = diffSide === "LEFT" ? "old" : undefined;
  const hunk = (comments.nodes[0]?.diffHunk ?? "")
    .split(/\r?\n/)
    .filter((each) => each.startsWith(" ") || each.startsWith(side ? "-" : "+"));
  const quote = hunk
    .slice(-(last - (first ?? last) + 1))
    .map((each) => each.slice(1))
    .join("\n");
  return {
    path,
    line: first ?? last,
    end_line: first === null ? undefined : last,
    side,
    quote: mayHoldSecrets(path) ? undefined : keepHeadAndTail(quote, MAX_QUOTE_BYTES),
  };
}

export function itemsOf({ thread, comments }: Remark): Review["items"] {
  const lines = thread && linesOf(thread);
  const place = lines ? placeOf(lines) : thread?.path;
  return comments.map((each) => ({
    key: keyOf(each),
    kind: "comment",
    author: loginOf(each.author),
    place,
    text: each.body,
  }));
}

export interface ReviewSteer extends Pick<Steer, "text" | "comments" | "attachment"> {
  /** The remarks that fit. The rest are left for the next round. */
  included: Remark[];
  replies: OwedReply[];
}

/** Numbers the remarks from `numbered + 1`. `note` is what the agent is told first. */
export function steerFor(
  {
    remarks,
    logs,
    note,
    numbered,
  }: { remarks: Remark[]; logs: { name: string; log: string }[]; note?: string; numbered: number },
  redactor: Redactor,
): ReviewSteer {
  const [included, replies, comments, general]: [Remark[], OwedReply[], LineComment[], string[]] = [[], [], [], []];
  for (const remark of remarks.slice(0, MAX_COMMENTS)) {
    const number = numbered + replies.length + 1;
    const said = remark.comments.map(({ author, body }) => `${loginOf(author)} wrote: ${body.trim()}`).join("\n");
    const lines = remark.thread && linesOf(remark.thread);
    const about = remark.thread && !lines ? ` On ${remark.thread.path}:` : "";
    const text = `[${number}]${about} ${keepHeadAndTail(redactor.text(said), MAX_COMMENT_BYTES)}`;
    const used = byteLength(lines ? JSON.stringify(comments) : general.join());
    if (used + byteLength(text) + MAX_QUOTE_BYTES > (lines ? MAX_COMMENTS_BYTES : MAX_GENERAL_BYTES)) continue;
    if (lines) comments.push({ ...lines, text, quote: lines.quote && redactor.text(lines.quote) });
    else general.push(text);
    included.push(remark);
    replies.push({ number, thread: remark.thread?.id });
  }
  const each = Math.floor(MAX_ATTACHMENT_BYTES / Math.max(1, logs.length)) - 300;
  const attachment = logs
    .map(({ name, log }) => `=== ${name.slice(0, 60)} ===\n${lastBytes(redactor.text(log), each)}`)
    .join("\n");
  const text = [
    REVIEW_INTRO,
    note,
    logs.length > 0 && "Checks have failed there, and their logs are attached. Fix what your work has caused.",
    replies.length > 0 &&
      `Reviewers have commented. Address each comment, or explain why not. End your reply with a line for each, which is posted as the answer to it, such as: [${replies[0]?.number}] Renamed it.`,
    ...general,
  ];
  return {
    text: text.filter(Boolean).join("\n\n"),
    comments: comments.length > 0 ? comments : undefined,
    attachment: attachment || undefined,
    included,
    replies,
  };
}

/** What the agent said to that number, in the newest of its final replies that has it. */
export function answerTo(number: number, finals: readonly string[]): string | undefined {
  const line = new RegExp(String.raw`^[\s*-]*\[${number}\][*:\s]*(.+(?:\n(?![\s*-]*\[\d+\]).+)*)`, "m");
  const answer = finals.map((reply) => line.exec(reply)?.[1]).findLast(Boolean);
  return answer && asReply(answer);
}

export const asReply = (text: string): string =>
  inertOnGitHub(keepHeadAndTail(text.replace(/^[\s*-]*\[\d+\][*: ]*/gm, "\n").trim(), MAX_REPLY_BYTES));
