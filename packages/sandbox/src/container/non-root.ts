// What podman does by itself for a container whose user is not root, and Docker does not.
import { appendFileSync, lstatSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Engine } from "./engine.ts";

export interface User {
  uid: number;
  gid: number;
  home: string;
}

/** Without an entry, `whoami` and `ssh` fail. The file is copied, since the image's programs must not run as root here. */
export async function addToPasswd(engine: Engine, container: string, { uid, gid, home }: User): Promise<void> {
  const directory = mkdtempSync(join(tmpdir(), "fabro-passwd-"));
  const [inside, copy] = [`${container}:/etc/passwd`, join(directory, "passwd")];
  try {
    // An image may have no such file.
    await engine.call(["cp", inside, copy], "").catch(() => {});
    const stats = lstatSync(copy, { throwIfNoEntry: false });
    if (stats && (!stats.isFile() || new RegExp(`^[^:]*:[^:]*:${uid}:`, "m").test(readFileSync(copy, "utf8")))) return;
    appendFileSync(copy, `fabro:x:${uid}:${gid}::${home}:/bin/sh\n`);
    await engine.call(["cp", copy, inside], "").catch(() => {});
  } finally {
    rmSync(directory, { recursive: true, force: true });
  }
}

/** A new volume belongs to root. This runs as root, so it is shown nothing but the volume. */
export async function takeVolume(engine: Engine, image: string, volume: string, { uid, gid }: User): Promise<void> {
  const flags = ["--rm", "--pull=never", "--user=0:0", "--network=none", "--entrypoint=sh"];
  const script = `[ -n "$(ls -A /volume)" ] || chown ${uid}:${gid} /volume`;
  const mount = `--mount=type=volume,source=${volume},target=/volume`;
  await engine.call(["run", ...flags, mount, image, "-c", script], `Cannot prepare the volume ${volume}`);
}
