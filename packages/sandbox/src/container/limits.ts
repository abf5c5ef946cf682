// An engine drops a limit that it cannot enforce, at most with a warning. So fabro reads the limits back from inside.
import type { ContainerSettings } from "@fabro/protocol";

const DEFAULTS = { memory_bytes: 4e9, cpus: 2 };
const CPU_PERIOD_US = 100_000;

/** Zero or undefined is no limit. */
export type Limits = Pick<ContainerSettings, "memory_bytes" | "cpus">;

export function withDefaults({ memory_bytes = DEFAULTS.memory_bytes, cpus = DEFAULTS.cpus }: Limits): Limits {
  return { memory_bytes, cpus };
}

const quotaOf = (cpus: number): number => Math.round(cpus * CPU_PERIOD_US);

export function limitFlags({ memory_bytes, cpus }: Limits): string[] {
  return [
    ...(memory_bytes ? [`--memory=${memory_bytes}`] : []),
    // Docker refuses `--cpus` above the machine's count, and takes any quota.
    ...(cpus ? [`--cpu-period=${CPU_PERIOD_US}`, `--cpu-quota=${quotaOf(cpus)}`] : []),
  ];
}

/** Prints the memory limit and the CPU quota, under either version of cgroups. */
export const READ_LIMITS = `read -r fabro_memory </sys/fs/cgroup/memory.max || read -r fabro_memory </sys/fs/cgroup/memory/memory.limit_in_bytes
read -r fabro_quota _ </sys/fs/cgroup/cpu.max || read -r fabro_quota </sys/fs/cgroup/cpu/cpu.cfs_quota_us
echo "$fabro_memory,$fabro_quota"`;

/** Names the limits that the output of READ_LIMITS does not show. */
export function unenforced({ memory_bytes, cpus }: Limits, output: string): string[] {
  const [memory = 0, quota = 0] = output.split(",").map(Number);
  const holds = (actual: number, wanted: number): boolean => actual > 0 && actual <= wanted;
  return [
    ...(memory_bytes && !holds(memory, memory_bytes) ? ["memory"] : []),
    ...(cpus && !holds(quota, quotaOf(cpus)) ? ["CPU"] : []),
  ];
}
