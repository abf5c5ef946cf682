// The settings of a container, in the spellings of `[run.sandbox.docker]`, `[environments.ID]` and `[run.environment]`.
import { Duration } from "@fabro/protocol/spec";
import * as z from "zod";

const Text = z.string();
const Scalar = z.union([Text, z.number(), z.boolean()]).transform(String);
/** Nothing that the engine could take for a flag. */
const Name = Text.regex(/^\w[\w./:@-]*$/, "it is not a name");
const Dockerfile = z.union([Text, z.object({ path: Text })]);

const SIZE = /^(\d+(?:\.\d+)?)\s*(?:([kmgt])(i?b|i)?|(b))?$/i;

/** GB is 10⁹ bytes, and GiB and Docker's own `g` are 2³⁰. A bare number below 1024 is in GB. */
function bytesIn(text: string): number {
  const [, amount = "", unit, suffix = "", byte] = SIZE.exec(text) ?? [];
  if (!unit) return Math.round(Number(amount) * (!byte && Number(amount) < 1024 ? 1e9 : 1));
  const base = suffix.toLowerCase() === "b" ? 1000 : 1024;
  return Math.round(Number(amount) * base ** ("kmgt".indexOf(unit.toLowerCase()) + 1));
}

const Size = Scalar.refine((text) => SIZE.test(text), 'it is a size, such as "4GB"').transform(bytesIn);

const Volumes = z.array(
  z.strictObject({
    id: Text.regex(/^[a-z\d][\w.-]*$/i, "id is the name of a volume"),
    mount_path: Text.startsWith("/"),
    subpath: Text.optional(),
  }),
);
export type Volumes = z.infer<typeof Volumes>;

export type ContainerField =
  | "image"
  | "dockerfile"
  | "network_mode"
  | "allow"
  | "memory_bytes"
  | "cpus"
  | "disk"
  | "volumes"
  | "labels"
  | "preserve"
  | "auto_stop"
  | "devcontainer";

const NETWORKS = { allow_all: "bridge", block: "none", cidr_allow_list: "cidr_allow_list" };

const OF_SANDBOX: Record<string, [ContainerField, z.ZodType]> = {
  preserve: ["preserve", z.boolean()],
  devcontainer: ["devcontainer", z.boolean()],
  "docker.image": ["image", Name],
  "docker.dockerfile": ["dockerfile", Dockerfile],
  "docker.network_mode": ["network_mode", Name],
  "docker.memory_limit": ["memory_bytes", Size],
  "docker.cpu_quota": ["cpus", z.coerce.number().transform((quota) => Math.max(0, quota) / 100_000)],
};

const OF_ENVIRONMENT: Record<string, [ContainerField, z.ZodType]> = {
  "image.ref": ["image", Name],
  "image.docker": ["image", Name],
  "image.dockerfile": ["dockerfile", Dockerfile],
  "resources.cpu": ["cpus", z.number().nonnegative()],
  "resources.memory": ["memory_bytes", Size],
  "resources.disk": ["disk", Size],
  "network.mode": [
    "network_mode",
    z.enum(["allow_all", "block", "cidr_allow_list"]).transform((mode) => NETWORKS[mode]),
  ],
  "network.allow": ["allow", z.array(Text)],
  "lifecycle.preserve": ["preserve", z.boolean()],
  "lifecycle.auto_stop": ["auto_stop", Duration],
  labels: ["labels", z.record(Text, Scalar)],
  volumes: ["volumes", Volumes],
};

export const CONTAINER_KEYS: Record<string, z.ZodType> = Object.fromEntries([
  ["run.sandbox.docker.env_vars.*", Scalar],
  ...Object.entries(OF_SANDBOX).map(([key, [, schema]]) => [`run.sandbox.${key}`, schema]),
  ...Object.entries(OF_ENVIRONMENT).flatMap(([key, [, schema]]) => [
    [`run.environment.${key}`, schema],
    [`environments.*.${key}`, schema],
  ]),
]);

const OF_DAYTONA = {
  auto_stop_interval: z.int().nonnegative(),
  labels: z.record(Text, Scalar),
  network: z.union([z.enum(["allow_all", "block"]), z.strictObject({ allow_list: z.array(Text) })]),
  "snapshot.name": Text,
  "snapshot.cpu": z.number().positive(),
  "snapshot.memory": Size,
  "snapshot.disk": Size,
  "snapshot.dockerfile": Dockerfile,
};

export const DAYTONA_KEYS: Record<string, z.ZodType> = Object.fromEntries(
  Object.entries(OF_DAYTONA).map(([key, schema]) => [`run.sandbox.daytona.${key}`, schema]),
);

/** What the setting at `path` says about a container, if anything. */
export function containerFieldOf([root, section, ...rest]: readonly string[]): ContainerField | undefined {
  const isEnvironment = root === "environments" || (root === "run" && section === "environment");
  const table = isEnvironment ? OF_ENVIRONMENT : root === "run" && section === "sandbox" ? OF_SANDBOX : {};
  return table[rest.join(".")]?.[0];
}
