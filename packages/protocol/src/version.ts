import manifest from "../../../package.json" with { type: "json" };

export const VERSION: string = manifest.version;

export function isOlderVersion(version: string, than: string): boolean {
  const theirs = version.split(".").map((part) => Number.parseInt(part, 10));
  const differences = than.split(".").map((part, index) => Number.parseInt(part, 10) - (theirs[index] ?? 0));
  return (differences.find((difference) => difference !== 0) ?? 0) > 0;
}
