// What is known of each model. `npm run models` writes the data, and this file says how names lead to it.
import type { ReasoningEffort } from "@fabro/protocol";
import data from "./model-table.json" with { type: "json" };

/** Dollars for a million tokens. */
export interface Prices {
  input: number;
  output: number;
  cacheRead?: number;
  cacheWrite?: number;
}

/** How a model is to be called. */
export interface Capabilities {
  contextWindow: number;
  /** In tokens. */
  longestReply: number;
  vision: boolean;
  /** Empty if it takes no such setting. */
  efforts: ReasoningEffort[];
  /** Its thinking is set in tokens, and not as a level. */
  takesThinkingBudget?: boolean;
  /** It rejects a thinking block whose history has changed, as after a compaction, unless told to drop the block. */
  bindsThinking?: boolean;
  /** It rejects an earlier tool call that comes without its reasoning. */
  needsReasoningBack?: boolean;
}

export interface ListedModel extends Capabilities {
  apiId?: string;
  prices?: Prices;
  /** For the whole of a request whose input is over `aboveTokens`. */
  longPrices?: Prices & { aboveTokens: number };
}

export interface ModelTable {
  source: string;
  vendors: Record<string, Record<string, ListedModel>>;
  bedrockIds: string[];
  openrouterIds: string[];
}

export const TABLE = data as ModelTable;
const LISTED = new Map(Object.values(TABLE.vendors).flatMap((models) => Object.entries(models)));

/** Each alias means the newest model whose name fits, with `#` for the version. */
const FAMILIES = {
  sonnet: "claude-sonnet-#",
  "claude-sonnet": "claude-sonnet-#",
  opus: "claude-opus-#",
  "claude-opus": "claude-opus-#",
  haiku: "claude-haiku-#",
  "claude-haiku": "claude-haiku-#",
  fable: "claude-fable-#",
  sol: "gpt-#-sol",
  terra: "gpt-#-terra",
  luna: "gpt-#-luna",
  astra: "gpt-#-astra",
  gpt5: "gpt-5.#",
  "gpt5-mini": "gpt-5.#-mini",
  codex: "gpt-#-codex",
  carbon: "gemini-#-carbon",
  argon: "gemini-#-argon",
  neon: "gemini-#-neon",
  hydrogen: "gemini-#-hydrogen",
  "gemini-pro": "gemini-#-pro-preview",
  "gemini-customtools": "gemini-#-pro-preview-customtools",
  "gemini-flash": "gemini-#-flash",
  "gemini-flash-lite": "gemini-#-flash-lite",
  deepseek: "deepseek-v#-pro",
  kimi: "kimi-k#-pro",
  glm: "glm-#",
  minimax: "minimax-m#",
};
export type Family = keyof typeof FAMILIES;

/** Each with the family that replaces it. */
const RETIRED = new Map<string, Family>([
  ["claude-sonnet-4-5", "sonnet"],
  ["gpt-5-mini", "gpt5-mini"],
  ["gpt-5.2-codex", "codex"],
  ["gemini-3.1-flash-lite-preview", "gemini-flash-lite"],
  ["kimi-k2.5", "kimi"],
]);

const VERSION = /\d+(?:[.-]\d+)?/;
const versionOf = (id: string): string => VERSION.exec(id)?.[0].replace("-", ".") ?? "";
const byVersion = (a: string, b: string): number => {
  const [[aMajor = 0, aMinor = 0], [bMajor = 0, bMinor = 0]] = [a, b].map((id) =>
    versionOf(id).split(".").map(Number),
  ) as [number[], number[]];
  return aMajor - bMajor || aMinor - bMinor;
};

export function newestOf(family: Family, ids: Iterable<string> = LISTED.keys()): string | undefined {
  const pattern = new RegExp(`^${FAMILIES[family].replaceAll(".", "\\.").replace("#", VERSION.source)}$`);
  return [...ids]
    .filter((id) => pattern.test(id))
    .sort(byVersion)
    .at(-1);
}

export const ALIASES: ReadonlyMap<string, string> = new Map([
  ...(Object.keys(FAMILIES) as Family[]).map((family) => [family, newestOf(family) ?? family] as const),
  ["codex-spark", "gpt-5.3-codex-spark"],
  ["glm4", "glm-4.7"],
  ["mercury", "mercury-2"],
]);

/** The vendor's own name for a model that a cloud or a gateway calls, say, `us.anthropic.claude-haiku-4-5-20251001-v1:0`. */
export function vendorNameOf(id: string): string {
  const name = id
    .toLowerCase()
    .replace(/^.*(?:\/|anthropic\.)|\[1m\]$/g, "")
    .replace(/(?:[-@]\d{8}|-\d{4}-\d\d-\d\d)?(?:-v\d(?::\d)?)?$/, "");
  return name.startsWith("claude-") ? name.replaceAll(".", "-") : name;
}

export function listingOf(id: string): ListedModel | undefined {
  return LISTED.get(vendorNameOf(id));
}

/** A model that came out after the table is called as the newest earlier one of its family is. */
export function capabilitiesOf(id: string): Capabilities | undefined {
  const name = vendorNameOf(id);
  const family = name.replace(VERSION, "#");
  const isEarlier = (other: string): boolean => other.replace(VERSION, "#") === family && byVersion(other, name) <= 0;
  return LISTED.get(name) ?? LISTED.get([...LISTED.keys()].filter(isEarlier).sort(byVersion).at(-1) ?? "");
}

export const VENDOR_BY_PREFIX = Object.entries({
  "claude-": "anthropic",
  "gpt-": "openai",
  "gemini-": "gemini",
  "deepseek-": "deepseek",
  "kimi-": "kimi",
  "glm-": "zai",
  "minimax-": "minimax",
  "mercury-": "inception",
});

export function vendorOf(id: string): string | undefined {
  const name = vendorNameOf(id);
  // OpenAI's older reasoning models have no common prefix.
  return /^(?:o\d|codex)/.test(name) ? "openai" : VENDOR_BY_PREFIX.find(([start]) => name.startsWith(start))?.[1];
}

/** What to tell the user of a model that its vendor has retired. */
export function retirementOf(id: string): string | undefined {
  const name = vendorNameOf(id);
  const family = RETIRED.get(name) ?? (/^claude-3\b.*(sonnet|opus|haiku)/.exec(name)?.[1] as Family | undefined);
  return family && `${id} is retired. Its successor is ${ALIASES.get(family)}, which the alias "${family}" names.`;
}

const EFFORTS: readonly ReasoningEffort[] = ["low", "medium", "high", "xhigh", "max"];

/** The nearest of the levels that a model has. Of two that are as near, it is the one nearer to `high`. */
export function nearestEffort(
  wanted: ReasoningEffort | undefined,
  levels: readonly ReasoningEffort[] = ["low", "medium", "high"],
): ReasoningEffort | undefined {
  const distance = (a: ReasoningEffort, b: ReasoningEffort): number =>
    Math.abs(EFFORTS.indexOf(a) - EFFORTS.indexOf(b));
  return (
    wanted &&
    levels.toSorted((a, b) => distance(a, wanted) - distance(b, wanted) || distance(a, "high") - distance(b, "high"))[0]
  );
}
