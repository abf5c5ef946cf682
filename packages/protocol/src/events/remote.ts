// What a worker with no shared disk and its supervisor ask of each other. Git's objects travel beside it, as files.
import * as z from "zod";
import { isPlainPath } from "../paths.ts";

const Text = z.string();
const Sha = z.string().regex(/^(?:[0-9a-f]{40}|[0-9a-f]{64})$/);
const Shas = z.array(Sha);
const Paths = z.array(Text.refine(isPlainPath));
/** Empty, or a submodule's path and a slash. */
const Prefix = Text.refine((text) => text === "" || (text.endsWith("/") && isPlainPath(text.slice(0, -1))));
const RefName = Text.regex(/^refs\/[^\p{Cc} ~^:?*[\\]+$/u).refine(isPlainPath);
/** The directory name of an isolated branch, or "" for the run's own workspace. */
const TreeName = Text.regex(/^(?:\d+-\d+)?$/);

/** The part of a working tree's state that does not depend on the machine. */
export const TreeHistory = z.object({
  base: Sha,
  checkpoints: Shas.min(1),
  lastHead: Sha.optional(),
  workBases: z.record(Sha, z.object({ base: Sha, taken: Shas, swept: Paths })),
  userCommits: Shas,
  runCommits: Shas,
  seenAfter: z.record(Sha, Sha).optional(),
  refs: z.record(RefName, z.union([Sha, Text.regex(/^ref: refs\/\S+$/)])),
  addedByRun: Paths,
  nowIgnored: Paths,
});
export type TreeHistory = z.infer<typeof TreeHistory>;

/** All that the other side needs to make a working tree like this one, given the objects. */
export const TreeState = z.object({
  name: TreeName,
  snapshot: Sha,
  /** The links that fabro has redirected, whose targets are of one machine. */
  links: z.array(Text),
  histories: z.record(Prefix, TreeHistory),
});
export type TreeState = z.infer<typeof TreeState>;

/** For each captured isolated branch, the commits of its submodules' files. */
const Captures = z.record(Sha, z.record(Prefix, Sha));
export type Captures = z.infer<typeof Captures>;

export const OpenRequest = z.object({
  kind: z.literal("open"),
  /** From an earlier `open`, if that machine still has the files. */
  token: Text.optional(),
  /** The `tips` that it has been sent for this repository, by any run. */
  cached: z.array(Text),
  /** The workspace's directory and machine, for a person. */
  place: Text.max(4096),
});
export type OpenRequest = z.infer<typeof OpenRequest>;

export const SaveRequest = z.object({
  kind: z.literal("save"),
  hasPack: z.boolean(),
  tree: TreeState,
  branches: z.array(TreeName),
  captures: Captures,
  /** The refs that keep isolated branches' work, by their names below the run's own prefix. */
  published: z.record(Text.regex(/^[\w-]+(?:\/[\w-]+)*$/), Sha),
});
export type SaveRequest = z.infer<typeof SaveRequest>;

export const RemoteRequest = z.discriminatedUnion("kind", [
  OpenRequest,
  SaveRequest,
  z.object({ kind: z.literal("rules") }),
  /** The machine has nothing that the mirror lacks, and the worker has deleted the run's files. */
  z.object({ kind: z.literal("cleaned") }),
]);
export type RemoteRequest = z.infer<typeof RemoteRequest>;

/** The user's repository or one of its submodules, as far as the other machine gets to know it. */
export const SentRepository = z.object({
  prefix: Prefix,
  head: Sha,
  /** The commit of its files, with the uncommitted ones. */
  files: Sha,
  refs: z.record(RefName, Sha),
  /** The text of files in its git directory, by their paths there. */
  gitFiles: z.record(Text, Text),
});
export type SentRepository = z.infer<typeof SentRepository>;

export const Opened = z.object({
  token: Text,
  /** That machine's files are the newest, and need only the edits that a person made here. */
  isCurrent: z.boolean(),
  /** Another machine had the run's files, and was not cleaned. */
  wasLost: z.boolean(),
  /** The files that were sent ahead of this reply. */
  packs: z.array(z.enum(["history", "objects"])),
  /** Names for what the history adds to the cache. */
  tips: z.array(Text),
  repositories: z.array(SentRepository),
  /** A tree of the ignored files that the settings name. */
  ignored: Sha.optional(),
  /** The ignored paths that are not sent. */
  leftBehind: z.array(Text),
  /** `since` is the snapshot that was saved last. */
  trees: z.array(TreeState.extend({ since: Sha })),
  captures: Captures,
});
export type Opened = z.infer<typeof Opened>;

export const RemoteReply = z.object({
  error: Text.optional(),
  warnings: z.array(Text).optional(),
  opened: Opened.optional(),
  rules: z.array(Text).optional(),
});
export type RemoteReply = z.infer<typeof RemoteReply>;

/** In either direction. */
export const TRANSFER_MESSAGES = [
  z.object({
    type: z.literal("transfer.piece"),
    file: z.enum(["history", "objects"]),
    first: z.boolean(),
    base64: Text,
  }),
  z.object({ type: z.literal("transfer.ack") }),
] as const;
export type TransferMessage = z.infer<(typeof TRANSFER_MESSAGES)[number]>;
