export const ULID_PATTERN = /^[0-9A-HJKMNP-TV-Z]{26}$/i;

/** A UUIDv7: the time, then the random tail of a v4, which already has the right variant bits. */
export function newEventId(): string {
  const time = Date.now().toString(16).padStart(12, "0");
  return `${time.slice(0, 8)}-${time.slice(8)}-7${crypto.randomUUID().slice(15)}`;
}

export function shortId(id: string): string {
  return id.slice(0, 12);
}

export function stageId(nodeId: string, visit: number): string {
  return `${nodeId}@${visit}`;
}

export function branchId(forkStageId: string, index: number): string {
  return `${forkStageId}:${index}`;
}

export function fanOutIdOf(branch: string): string {
  return branch.slice(0, branch.lastIndexOf(":"));
}

/** Reads `NODE` or `NODE@VISIT`. */
export function parseStageSelector(selector: string): { nodeId: string; visit?: number } {
  const [, nodeId, visit] = /^(.+)@([1-9]\d*)$/s.exec(selector) ?? [];
  return nodeId === undefined ? { nodeId: selector } : { nodeId, visit: Number(visit) };
}

export function selectorMatches(selector: string, stage: string): boolean {
  return selector === stage || selector === parseStageSelector(stage).nodeId;
}

/** A client that runs inside a run says so in this header. */
export const CALLER_RUN_HEADER = "x-fabro-run-id";

/** A client that acts for someone else sends an `ActingFor` in this header, as URL-encoded JSON. */
export const ACTOR_HEADER = "x-fabro-actor";

/** What a signed-in page sends beside its cookie, and the start of the URL fragment that hands it to the page. */
export const BROWSER_KEY_HEADER = "x-fabro-browser-key";
export const BROWSER_KEY_FRAGMENT = "#key=";

export const TURN_HEADER = "x-fabro-turn-id";
export const ACTIVE_TURN_HEADER = "x-fabro-active-turn-id";
