import { createHash } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { ContainerSettings } from "@fabro/protocol";
import type { Engine, LongCall } from "./engine.ts";

export const shortHash = (text: string): string => createHash("sha256").update(text).digest("hex").slice(0, 12);

export function imageOf({ image, dockerfile }: ContainerSettings): string {
  return dockerfile === undefined ? image : `localhost/fabro-build:${shortHash(dockerfile)}`;
}

/** Pulls or builds the image, unless the engine has it. */
export async function fetchImage(engine: Engine, settings: ContainerSettings, call: LongCall): Promise<void> {
  const image = imageOf(settings);
  if (await engine.call(["image", "inspect", "--format", "{{.Id}}", image], "").catch(() => undefined)) return;
  if (settings.dockerfile === undefined) {
    call.onProgress(`Pulling the image ${image}`);
    return void (await engine.call(["pull", image], `The image ${image} is not here, and cannot be pulled`, call));
  }
  // The build sees no other file, so it cannot copy a key into an image, and its text alone decides the result.
  const context = mkdtempSync(join(tmpdir(), "fabro-build-"));
  try {
    writeFileSync(join(context, "Dockerfile"), settings.dockerfile);
    call.onProgress("Building the sandbox's image");
    await engine.call(
      ["build", ...engine.noProxyFlags, "--force-rm", "--tag", image, context],
      "The sandbox's image cannot be built",
      call,
    );
  } finally {
    rmSync(context, { recursive: true, force: true });
  }
}
