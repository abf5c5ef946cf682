import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import type { Client } from "@fabro/client";
import { codeOf, FabroError, plural, type StoredImage } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { type GlobalOptions, printEither, printProgress, printResult } from "../output.ts";

type Json = Record<string, unknown>;
interface RunRecord extends Json {
  graph_source: string;
  stages: Record<string, Json>;
}

const STAGE_FILES = {
  prompt: "prompt.md",
  response: "response.md",
  completion: "status.json",
  provider_used: "provider_used.json",
  script_invocation: "script_invocation.json",
  script_timing: "script_timing.json",
  parallel_results: "parallel_results.json",
  stderr: "stderr.log",
};

const recordOf = (client: Client, runId: string): Promise<RunRecord> =>
  client.request("getRunRecord", [runId]) as Promise<RunRecord>;

export async function inspect(selector: string): Promise<void> {
  const { client, run } = await findRun(selector, "read");
  const { status, spec, start, conclusion, checkpoint, sandbox } = await recordOf(client, run.run_id);
  const billing = await client.billing(run.run_id);
  printResult(
    JSON.stringify(
      [{ run_id: run.run_id, status, run_spec: spec, start_record: start, conclusion, checkpoint, sandbox, billing }],
      null,
      2,
    ),
  );
}

export async function dump(selector: string, options: GlobalOptions & { output: string }): Promise<void> {
  const output_dir = resolve(options.output);
  if (existsSync(output_dir) && readdirSync(output_dir).length > 0) {
    throw new FabroError("already_exists", `${options.output} is not empty. Name a new or an empty directory.`);
  }
  const { client, run } = await findRun(selector, "read");
  const { run_id } = run;
  const record = await recordOf(client, run_id);
  const write = (path: string, content: unknown, flag = "w"): void => {
    mkdirSync(dirname(join(output_dir, path)), { recursive: true });
    writeFileSync(
      join(output_dir, path),
      typeof content === "string" || content instanceof Uint8Array ? content : `${JSON.stringify(content, null, 2)}\n`,
      { flag },
    );
  };
  write("run.json", record);
  write("graph.fabro", record.graph_source);
  const imageIds = new Set<string>();
  for await (const event of client.events(run_id)) {
    write("events.jsonl", `${JSON.stringify(event)}\n`, "a");
    for (const { id } of (event.properties as { images?: StoredImage[] }).images ?? []) imageIds.add(id);
  }
  for (const id of imageIds) {
    const bytes = await client.download("getImage", [run_id, id]).catch((error: unknown) => {
      if (codeOf(error) !== "image_not_found") throw error;
      printProgress(`warning: The image ${id} is gone.`, "yellow");
    });
    if (bytes) write(join("images", basename(id)), bytes);
  }
  for (const [index, [id, stage]] of Object.entries(record.stages).entries()) {
    const directory = join("stages", `${String(index + 1).padStart(3, "0")}-${id.replace(/[/\0]/g, "_").slice(-120)}`);
    for (const [key, name] of Object.entries(STAGE_FILES)) if (stage[key]) write(join(directory, name), stage[key]);
    if (stage.script_invocation)
      write(join(directory, "stdout.log"), await client.download("getStageLog", [run_id, id]));
  }
  for (const { path } of (await client.request("listArtifacts", [run_id])).data) {
    // With --server, the names come from another machine.
    write(join("artifacts", resolve("/", path)), await client.download("getArtifact", [run_id, path]));
  }
  const file_count = readdirSync(output_dir, { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  ).length;
  printEither(options, { run_id, output_dir, file_count }, `Wrote ${plural(file_count, "file")} to ${output_dir}`);
}
