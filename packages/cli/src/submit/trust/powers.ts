import type { Power, TrustRequest } from "@fabro/workflow";
import { shown } from "@fabro/workflow/find";

/** What decides whether a power matters to a run. */
export interface RunFacts {
  /** True for `fabro exec`: the user chose no workflow, and so agreed to none of the repository's commands. */
  isTask: boolean;
  isDryRun: boolean;
  isSandboxed: boolean;
  hasContainer: boolean;
  isOnDaytona: boolean;
  /** Its files go to a machine that has a disk of its own. */
  isSentAway: boolean;
  isOffline: boolean;
  /** Whether `run.working_dir` leads out of the repository that the user is in. */
  leavesRepository: boolean;
  flags: { inPlace?: boolean; autoApprove?: boolean };
}

const POWERS: Record<Power, { words: string; when?: (run: RunFacts) => boolean }> = {
  run_commands: { words: "run its own code under fabro exec", when: ({ isTask }) => isTask },
  run_on_host: { words: "run a hook outside the workspace and any sandbox" },
  call_address: { words: "call an address from outside the sandbox", when: ({ isOffline }) => isOffline },
  take_credential: { words: "take" },
  control_programs: { words: "change what other programs load, or where they connect" },
  choose_payer: { words: "choose whether your login or your key pays" },
  notify: { words: "send notifications, from outside the workspace" },
  mount_paths: { words: "give a sandbox more paths", when: ({ isSandboxed }) => isSandboxed },
  choose_image: {
    words: "run its own container image under fabro exec",
    when: (run) => run.isTask && run.hasContainer,
  },
  build_devcontainer: { words: "build its devcontainer from your checkout", when: ({ hasContainer }) => hasContainer },
  build_online: { words: "build an image with the network on", when: (run) => run.hasContainer && run.isOffline },
  widen_container: { words: "give a container volumes, or another network", when: ({ hasContainer }) => hasContainer },
  use_daytona: {
    words: "send your files and your model's key to a Daytona sandbox that you pay for",
    when: ({ isOnDaytona }) => isOnDaytona,
  },
  use_network: { words: "give a sandbox the host's network", when: ({ isSandboxed }) => isSandboxed },
  copy_ignored: {
    words: "copy more of your ignored files into a sandbox, or to another machine",
    when: (run) => run.isSandboxed || run.isSentAway,
  },
  replace_copies: { words: "copy ignored files that your settings leave out" },
  work_in_place: { words: "work in your checkout itself", when: ({ flags }) => !flags.inPlace },
  change_directory: { words: "work in another directory", when: ({ leavesRepository }) => leavesRepository },
  approve_gates: { words: "approve gates without you", when: ({ flags }) => !flags.autoApprove },
  open_pull_requests: { words: "open or merge pull requests without you" },
  read_ignored: { words: "show the agent a file that git ignores" },
  read_outside: { words: "read a file outside the repository" },
};

/** The powers of a request that need trust in this run. A dry run executes nothing, but still reads files. */
export function powersUsed({ powers }: TrustRequest, run: RunFacts): Power[] {
  return powers.filter((power) => (!run.isDryRun || power === "read_outside") && (POWERS[power].when?.(run) ?? true));
}

/** Phrases that complete "The repository asks to". */
export function inWords({ credentials }: TrustRequest, powers: readonly Power[]): string[] {
  return powers.map((power) =>
    [POWERS[power].words, ...(power === "take_credential" ? [credentials.join(", ")] : [])].join(" "),
  );
}

/** JSON with control and invisible characters escaped. Never truncated, since the user consents to all of it. */
function visible(value: unknown): string {
  return JSON.stringify(value).replace(/[\p{Cc}\p{Cf}]/gu, (hidden) => `\\u{${hidden.codePointAt(0)?.toString(16)}}`);
}

export function describeRequests(requests: readonly TrustRequest[], isNew: (request: TrustRequest) => boolean): string {
  const linesOf = (request: TrustRequest): string[] => {
    const { key, value, powers, scripts } = request;
    const named = Object.keys(scripts).map(visible);
    return [
      `${isNew(request) ? "+" : " "} ${visible(key).slice(1, -1)} = ${visible(value)}`,
      ...inWords(request, powers).map((words) => `      to ${words}`),
      ...(named.length > 0 ? [`      with the present content of ${named.join(", ")}`] : []),
    ];
  };
  return [...new Set(requests.map(({ file }) => file))]
    .flatMap((file) => [`${shown(file)} asks for:`, ...requests.filter((each) => each.file === file).flatMap(linesOf)])
    .join("\n");
}
