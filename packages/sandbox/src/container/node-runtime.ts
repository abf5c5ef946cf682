// The file tools need Node, which an image may lack. This machine's Node runs in any image, given its own libraries.
import { execa } from "execa";
import type { Mount } from "../mounts.ts";

const DIRECTORY = "/fabro/node";

export interface NodeRuntime {
  mounts: Mount[];
  /** Starts it inside the container. */
  argv: string[];
}

let found: Promise<NodeRuntime> | undefined;

async function find(): Promise<NodeRuntime> {
  // ldd fails for a static program, which needs nothing more.
  const { stdout = "" } = await execa("ldd", [process.execPath], { env: { PATH: "/usr/bin:/bin" }, reject: false });
  const at = (name: string, source: string): Mount => ({ path: `${DIRECTORY}/${name}`, source, access: "read" });
  const needed = [...stdout.matchAll(/^\s*(\S+)(?: => (\/.*))? \(0x/gm)];
  const loader = needed.find(([, name = ""]) => name.startsWith("/"))?.[1];
  const libraries = needed.flatMap(([, name = "", source]) => (source && name !== loader ? at(name, source) : []));
  return {
    mounts: [at("node", process.execPath), ...(loader ? [at("loader", loader)] : []), ...libraries],
    argv: [...(loader ? [`${DIRECTORY}/loader`, "--library-path", DIRECTORY] : []), `${DIRECTORY}/node`],
  };
}

export function nodeRuntime(): Promise<NodeRuntime> {
  found ??= find();
  return found;
}
