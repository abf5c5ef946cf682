import { createHash } from "node:crypto";
import { encodeTime } from "ulid";

/** Also in bold or italics, and with the capital that a phone gives it. */
const PREFIX = /^(?:([*_`])(?=\w+:?\1))?(stop|later|undo|answer)(?:\1 ?:|:\1)(?!:)\s*/i;
const ENTITIES: Record<string, string> = { "&lt;": "<", "&gt;": ">", "&amp;": "&" };
const BASE32 = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";

export interface Reply {
  prefix?: "stop" | "later" | "undo" | "answer";
  text: string;
}

/** Slack makes a link of anything like `setup.py`, and the label is what the person typed. */
function typedIn(markup: string): string {
  const [, target = "", label] = /^([^|]*)(?:\|(.*))?$/s.exec(markup) ?? [];
  if (/^[@#!]/.test(target))
    return label?.replace(/^(?![@#])/, target[0] === "#" ? "#" : "@") ?? target.replace("!", "@");
  return label === undefined ? target : target.endsWith(label) ? label : `${label} (${target})`;
}

/** A reply as it was typed, without a mention of the bot before it. */
export function parseReply(written: string, botId?: string): Reply {
  const text = written
    .replace(new RegExp(`^\\s*<@${botId}(?:\\|[^>]*)?>[\\s:,]*`), "")
    .replace(/<([^<>]*)>/g, (_, markup: string) => typedIn(markup))
    .replace(/&(?:lt|gt|amp);/g, (entity) => ENTITIES[entity] ?? entity)
    .trim();
  const [whole = "", , prefix] = PREFIX.exec(text) ?? [];
  return { prefix: prefix?.toLowerCase() as Reply["prefix"], text: text.slice(whole.length) };
}

/** The same ULID whenever this message is handled, so that a second time changes nothing. */
export function idFor(channel: string, ts: string, purpose = ""): string {
  const hash = createHash("sha256").update(`${channel} ${ts} ${purpose}`).digest().subarray(0, 16);
  return encodeTime(Math.floor(Number(ts) * 1000)) + [...hash].map((byte) => BASE32[byte % 32]).join("");
}
