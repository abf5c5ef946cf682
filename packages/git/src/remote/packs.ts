// Objects travel between machines as packs. A bundle cannot hold a snapshot, whose message names objects that no ref reaches.
import { renameSync, rmSync, statSync } from "node:fs";
import { asLines, type Repo } from "../repo.ts";
import { wholeAmong } from "../workspace/objects.ts";

/** The type of each object, by its hash. */
export type Objects = Map<string, string>;

/** A pack for every step would slow git down, so a small one is unpacked. */
const MAX_UNPACKED_BYTES = 256 * 1024;

const hashesIn = (text: string): string[] => text.match(/\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b/g) ?? [];
const ofType = (objects: Objects, wanted: string): string[] =>
  [...objects].flatMap(([hash, type]) => (type === wanted ? hash : []));

/** Those of the objects that `repo` has. A partial clone fetches nothing for this. */
export async function existingAmong(repo: Repo, hashes: Iterable<string>): Promise<Objects> {
  const input = asLines(new Set(hashes));
  const check = ["cat-file", "--batch-check=%(objectname) %(objecttype)"];
  const lines = input ? await repo.lines(check, { input, env: { GIT_NO_LAZY_FETCH: "1" } }) : [];
  return new Map(lines.filter((line) => !line.endsWith(" missing")).map((line) => line.split(" ") as [string, string]));
}

/** These objects and, for each snapshot among them, its git directories' files and the commits that those name. */
export async function withNamedObjects(repo: Repo, hashes: Iterable<string>): Promise<Objects> {
  const read = async (names: readonly string[]): Promise<string> =>
    names.length > 0 ? repo.text(["cat-file", "--batch"], { input: asLines(names) }) : "";
  const given = await existingAmong(repo, hashes);
  const messages = (await read(ofType(given, "commit"))).match(/^\{"permissions":.*/gm) ?? [];
  const named = await existingAmong(repo, messages.flatMap(hashesIn));
  return new Map([...given, ...named, ...(await existingAmong(repo, hashesIn(await read(ofType(named, "blob")))))]);
}

/** Writes to `path` what `wanted` reaches and `known` does not. Returns false, with no file, if that is nothing. */
export async function writePack(repo: Repo, path: string, wanted: Objects, known: Objects): Promise<boolean> {
  const fresh: Objects = new Map([...wanted].filter(([hash]) => !known.has(hash)));
  if (fresh.size === 0) return false;
  // What a shallow fetch brought has no parents here, and git would refuse to pack it.
  const had = await wholeAmong(repo, ofType(known, "commit"));
  const commits = await wholeAmong(repo, ofType(fresh, "commit"), had);
  const others = (objects: Objects): string[] => [...objects.keys()].filter((hash) => objects.get(hash) !== "commit");
  // A snapshot has no parent, so git leaves out the files that it shares with another only if that tree is named.
  const unwanted = [...had.flatMap((commit) => [commit, `${commit}^{tree}`]), ...others(known)];
  const flags = ["--revs", "--quiet", "--non-empty", "--no-sparse", "--delta-base-offset", "--missing=allow-any"];
  const hash = await repo.text(["pack-objects", ...flags, path], {
    input: asLines([...commits, ...others(fresh), ...unwanted.map((name) => `^${name}`)]),
    config: ["pack.threads=1", "pack.compression=1", "pack.packSizeLimit=0", "pack.writeReverseIndex=false"],
  });
  if (hash === "") return false;
  rmSync(`${path}-${hash}.idx`);
  renameSync(`${path}-${hash}.pack`, path);
  return true;
}

/** Moves a pack's objects into `repo`, and syncs them. Git hashes each, so none can be forged. */
export async function addPack(repo: Repo, path: string): Promise<void> {
  const command = statSync(path).size > MAX_UNPACKED_BYTES ? ["index-pack", "--stdin"] : ["unpack-objects", "-q"];
  await repo.text(command, { inputFile: path, config: ["core.fsync=objects,pack-metadata", "core.fsyncMethod=batch"] });
  rmSync(path);
}
