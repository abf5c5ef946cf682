import type { Question } from "@fabro/protocol";
import type { Message } from "./messages.ts";

/** Something still to do in Slack. `key` names one of the thread's messages. */
export type Action =
  /** With `mayBeSent`, an earlier try got no answer, so the message is looked for first. */
  | { kind: "post"; key: string; message: Message; mayBeSent?: boolean }
  | { kind: "update"; key: string; message: Message }
  | { kind: "react"; ts: string; name: string };

/** The key of the message that a thread hangs from. */
export const HEADER = "run";

/** All that fabro knows of a run's thread. It is saved after each change, so a new process carries on from it. */
export interface ThreadRecord {
  runId: string;
  /** As in the settings. */
  channelName: string;
  isInDefaultChannel: boolean;
  /** Known once a message has been posted there. */
  channelId?: string;
  createdAt: string;
  endedAt?: string;
  /** The last of the run's events that has been turned into actions. */
  seq: number;
  /** The run answers its own gates. */
  isAutomatic?: boolean;
  outbox: Action[];
  /** By key, Slack's timestamp of each message that has been posted. */
  posted: Record<string, string>;
  questions: Record<string, { question: Question; mention?: string; closedAt?: string; answerId?: string }>;
  /** By steer id, the reply that it came from. */
  steers: Record<string, string>;
  /** The replies that have been dealt with. */
  handled: string[];
  /** No reply up to this one was missed. */
  fetchedTo?: string;
}
