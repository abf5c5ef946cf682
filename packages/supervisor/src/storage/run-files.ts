import { existsSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Environment, FabroError, messageOf, type NotificationTarget } from "@fabro/protocol";
import { readJson, syncDirectory, writeDurably } from "@fabro/system";

export interface RunFiles {
  directory: string;
  journal: string;
  /** The environment of the command that submitted the run. Deleted when the run ends. */
  env: string;
  /** The secrets that are written literally in the run's settings. */
  secrets: string;
  /** Hashes of the secrets in the environments that were deleted. */
  secretHashes: string;
  workerLog: string;
  pullRequest: string;
  stageLogs: string;
  artifacts: string;
  /** The images that events name, each under its id. */
  images: string;
  /** A directory for each Ask Fabro session. */
  sessions: string;
  /** Where notifications go. */
  targets: string;
  /** The log of every attempt to send a notification. */
  sends: string;
}

/** Avoids `join` for speed, since start-up calls this for every run. */
export const journalPath = (runsDirectory: string, runId: string): string => `${runsDirectory}/${runId}/events.jsonl`;

export function runFiles(runsDirectory: string, runId: string): RunFiles {
  const directory = join(runsDirectory, runId);
  return {
    directory,
    journal: journalPath(runsDirectory, runId),
    env: join(directory, "env.json"),
    secrets: join(directory, "secrets.json"),
    secretHashes: join(directory, "secret-hashes.json"),
    pullRequest: join(directory, "pull-request.json"),
    workerLog: join(directory, "worker.log"),
    targets: join(directory, "notify.json"),
    sends: join(directory, "notifications.jsonl"),
    artifacts: join(directory, "artifacts"),
    images: join(directory, "images"),
    sessions: join(directory, "sessions"),
    stageLogs: join(directory, "stages"),
  };
}

/** A stage id is the author's text, so it is encoded, and shortened to fit a file name. */
export function stageLogPath(files: RunFiles, stageId: string): string {
  const name = stageId.replace(/[^\w@.-]/gu, (character) => `%${character.codePointAt(0)?.toString(16)}`);
  return join(files.stageLogs, `${name.slice(-200)}.log`);
}

export function readEnvironment(files: RunFiles): Environment {
  return { ...JSON.parse(readFileSync(files.env, "utf8")), ...readSecrets(files) };
}

/** Undefined once the run has ended. */
export function storedEnvironment(files: RunFiles): Environment | undefined {
  return existsSync(files.env) ? readEnvironment(files) : undefined;
}

/** The same without the secrets of the run's settings, which are no other run's. */
export function ownEnvironment(files: RunFiles): Environment | undefined {
  return readJson(files.env);
}

export function readSecrets(files: RunFiles): Environment {
  return existsSync(files.secrets) ? JSON.parse(readFileSync(files.secrets, "utf8")) : {};
}

export function readTargets(files: RunFiles): NotificationTarget[] {
  try {
    return JSON.parse(readFileSync(files.targets, "utf8"));
  } catch {
    return [];
  }
}

/** Resolves once the file is on disk. Rejects with `journal_unavailable`. */
export async function writeEnvironment(path: string, env: Environment): Promise<void> {
  try {
    await writeDurably(path, JSON.stringify(env));
    await syncDirectory(dirname(path));
  } catch (cause) {
    throw new FabroError("journal_unavailable", `Cannot write ${path}: ${messageOf(cause)}.`, { cause });
  }
}
