// npm run models [-- VERSION]: rewrites the table of models from the data files of @earendil-works/pi-ai.
// That package needs a newer Node than fabro does, so it is downloaded and read, and is no dependency.
import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { ListedModel, ModelTable } from "../packages/models/src/model-table.ts";

const SOURCE = "@earendil-works/pi-ai";
const TARGET = fileURLToPath(new URL("../packages/models/src/model-table.json", import.meta.url));
/** By fabro's name for each vendor, its data file and the models in it that can do coding work. */
const VENDORS = {
  anthropic: ["anthropic", /^claude-(?!.*\d{8}$)/],
  openai: ["openai", /^gpt-\d(?!.*(?:healthcare|cyber|\d{4}-\d\d-\d\d$))/],
  gemini: ["google", /^gemini-\d/],
  deepseek: ["deepseek", /^deepseek-/],
  kimi: ["moonshotai", /^kimi-/],
  zai: ["zai", /^glm-/],
  minimax: ["minimax", /^MiniMax-/],
} as const;

type Rates = NonNullable<ListedModel["prices"]>;

interface SourceModel {
  id: string;
  type: string;
  api: string;
  reasoning: boolean;
  input: string[];
  cost: Rates & { tiers?: (Rates & { inputTokensAbove: number })[] };
  contextWindow: number;
  maxTokens: number;
  thinkingLevelMap?: Record<string, string | null>;
  compat?: Record<string, unknown>;
}

/** The source writes 0 where a provider has no separate price for its cache. */
function ratesOf({ input, output, cacheRead, cacheWrite }: Rates): Rates {
  return { input, output, cacheRead: cacheRead || undefined, cacheWrite: cacheWrite || undefined };
}

/** The three lowest levels are there unless the source rules them out, and the others only if it names them. */
function effortsOf({ reasoning, thinkingLevelMap: levels = {}, compat }: SourceModel): ListedModel["efforts"] {
  if (!reasoning || compat?.supportsReasoningEffort === false) return [];
  return (["low", "medium", "high", "xhigh", "max"] as const).filter((level, at) =>
    at < 3 ? levels[level] !== null : Boolean(levels[level]),
  );
}

function describe(model: SourceModel): ListedModel {
  const { id, cost, compat = {} } = model;
  const [tier] = cost.tiers ?? [];
  const takesBudget =
    model.api === "anthropic-messages" ? !compat.forceAdaptiveThinking : compat.thinkingConfig === "budget";
  return {
    apiId: id === id.toLowerCase() ? undefined : id,
    contextWindow: model.contextWindow,
    longestReply: model.maxTokens,
    vision: model.input.includes("image"),
    prices: ratesOf(cost),
    longPrices: tier && { aboveTokens: tier.inputTokensAbove, ...ratesOf(tier) },
    efforts: effortsOf(model),
    takesThinkingBudget: takesBudget || undefined,
    bindsThinking: (model.api === "anthropic-messages" && compat.supportsMidConvoEffort === true) || undefined,
    needsReasoningBack: Boolean(compat.requiresReasoningContentOnAssistantMessages) || undefined,
  };
}

const scratch = mkdtempSync(join(tmpdir(), "fabro-models-"));
const run = (program: string, ...args: string[]): string =>
  execFileSync(program, args, { cwd: scratch, encoding: "utf8" }).trim();
// Without a version, `npm pack` takes the newest that this Node can run.
const version = process.argv[2] ?? run("npm", "view", SOURCE, "dist-tags.latest");
run("tar", "xf", run("npm", "pack", "--silent", `${SOURCE}@${version}`));

function modelsIn(file: string): SourceModel[] {
  const byApi: Record<string, Record<string, SourceModel>> = JSON.parse(
    readFileSync(join(scratch, "package/dist/providers/data", `${file}.json`), "utf8"),
  );
  return Object.values(byApi)
    .flatMap((models) => Object.values(models))
    .filter(({ type }) => type === "chat");
}

const vendors = Object.entries(VENDORS).map(([vendor, [file, wanted]]) => {
  const models = modelsIn(file).filter(({ id }) => wanted.test(id));
  return [vendor, Object.fromEntries(models.map((model) => [model.id.toLowerCase(), describe(model)]))];
});
const idsIn = (file: string, wanted: RegExp): string[] =>
  modelsIn(file).flatMap(({ id }) => (wanted.test(id) ? id : []));
const table: ModelTable = {
  source: `${SOURCE}@${version}`,
  vendors: Object.fromEntries(vendors),
  bedrockIds: idsIn("amazon-bedrock", /^global\.anthropic\./),
  openrouterIds: idsIn("openrouter", /^anthropic\/claude-sonnet-[\d.]+$/),
};
rmSync(scratch, { recursive: true });

const before: ModelTable = JSON.parse(readFileSync(TARGET, "utf8"));
for (const [vendor, models] of Object.entries(before.vendors))
  for (const id of Object.keys(models).filter((each) => !table.vendors[vendor]?.[each]))
    console.log(`${id} is no longer listed. If it is retired, add it to RETIRED in model-table.ts.`);
writeFileSync(TARGET, JSON.stringify(table));
console.log(`Wrote the models of ${table.source}.`);
