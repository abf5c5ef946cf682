import type { RunSettings } from "./run-spec.ts";

export function describeSandbox({ network, container }: NonNullable<RunSettings["sandbox"]>): string {
  const image = container?.dockerfile === undefined ? container?.image : "its Dockerfile";
  const kind = container ? `a ${container.engine} container from ${image}` : "bubblewrap";
  return `${kind}, with the network ${network ? "on" : "off"}`;
}
