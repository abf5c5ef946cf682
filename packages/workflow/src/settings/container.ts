import { type ContainerSettings, messageOf } from "@fabro/protocol";
import type { Diagnostics } from "../diagnostics.ts";
import { pathFrom, readSource } from "../source.ts";
import { type ContainerField, containerFieldOf, type Volumes } from "./container-keys.ts";
import type { Entry } from "./layer.ts";

const DEFAULT_IMAGE = "docker.io/library/buildpack-deps:noble";

export const isContainerEngine = (provider: string): provider is ContainerSettings["engine"] =>
  provider === "docker" || provider === "podman";

/** What one or more settings files say about a container. */
export class ContainerEntries {
  readonly #entries = new Map<ContainerField, Entry>();

  /** `entries` go from the weakest to the strongest. */
  constructor(entries: readonly Entry[]) {
    for (const entry of entries) {
      const field = containerFieldOf(entry.path);
      // A stronger file's image replaces a weaker one's Dockerfile.
      if (field === "image" && this.#entries.get("dockerfile")?.at.source !== entry.at.source)
        this.#entries.delete("dockerfile");
      if (field) this.#entries.set(field, entry);
    }
  }

  get<Value>(field: ContainerField): Value | undefined {
    return this.#entries.get(field)?.value as Value | undefined;
  }

  entryOf(field: ContainerField): Entry | undefined {
    return this.#entries.get(field);
  }

  /** As it is written. */
  keyOf(field: ContainerField): string | undefined {
    return this.#entries.get(field)?.path.join(".");
  }

  /** What is no bound, and so simply comes from the strongest file. */
  basics(diagnostics: Diagnostics): Pick<ContainerSettings, "image" | "dockerfile" | "labels" | "preserve"> {
    return {
      image: this.get("image") ?? DEFAULT_IMAGE,
      dockerfile: dockerfileOf(this.#entries.get("dockerfile"), diagnostics),
      labels: this.get("labels") ?? {},
      preserve: this.get("preserve") ?? false,
    };
  }

  /** The keys whose rules `provider` would have to ignore. `[run.sandbox.docker]` is about containers alone. */
  unsupportedBy(provider: string): string[] {
    const network = this.get<string>("network_mode");
    const hasList = network === "cidr_allow_list" || (network !== "none" && this.get<string[]>("allow")?.length);
    const isContainer = isContainerEngine(provider);
    const unsupported: Partial<Record<ContainerField, unknown>> = {
      disk: this.get("disk"),
      network_mode: network === "cidr_allow_list" || (provider === "local" && network === "none"),
      allow: hasList,
      memory_bytes: !isContainer && this.get("memory_bytes"),
      cpus: !isContainer && this.get("cpus"),
      volumes: isContainer && this.get<Volumes>("volumes")?.some(({ subpath }) => subpath),
    };
    return (Object.keys(unsupported) as ContainerField[])
      .flatMap((field) => (unsupported[field] ? (this.keyOf(field) ?? []) : []))
      .filter((key) => !key.startsWith("run.sandbox.docker."));
  }
}

/** The text of the Dockerfile that a setting holds or names. */
export function dockerfileOf(
  entry: Entry | undefined,
  diagnostics: Diagnostics,
  ifMissing: "error" | "warn" = "error",
): string | undefined {
  if (!entry || typeof entry.value === "string") return entry?.value as string | undefined;
  const { source } = entry.at;
  try {
    return readSource(pathFrom(source, (entry.value as { path: string }).path), source).text;
  } catch (error) {
    const fix = "The path is relative to the file that names it.";
    return void diagnostics[ifMissing]("unresolved_file_ref", entry.at, messageOf(error), fix);
  }
}
