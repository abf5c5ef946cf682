// Pushes a run's new work, and opens or refreshes its pull request. Every step is safe to repeat after a crash.
import { needsMessage, type RoundPlan } from "@fabro/git";
import type { PullRequest, PullRequestRequest, RunSummary } from "@fabro/protocol";
import { excerpt, FabroError, hasSucceeded, messageOf, plural, shortId } from "@fabro/protocol";
import { secretHashesOf } from "../storage/secret-hashes.ts";
import { detailsOf, type Totals, withDetails } from "./body.ts";
import { describeWork } from "./describe.ts";
import { pathOf } from "./github.ts";
import { type PullRequestRecord, readRecord, updateRecord, workspaceIdOf } from "./record.ts";
import { checkHasEnded, fetchHead, fetchTarget, type Landing, mergeHead, refOf } from "./remote-branch.ts";
import { branchNameFor, type Destination, destinationOf, urlOf } from "./remotes.ts";

type Options = Omit<PullRequestRequest, "env"> & { mustBeOpen?: boolean };

interface Listed {
  number: number;
  url: string;
  state: string;
  body?: string;
  headRepositoryOwner?: { login: string } | null;
}

/** The open pull request of the branch, or else the one that was opened for it earlier. */
async function findPullRequest(
  { github }: Landing,
  { target, head }: Destination,
  branch: string,
  number?: number,
): Promise<Listed | undefined> {
  const flags = [`--head=${branch}`, "--state=all", "--json=number,url,state,body,headRepositoryOwner"];
  const all: Listed[] = JSON.parse(await github.pr(target, ["list", ...flags]));
  // Another fork may have a branch of the same name.
  const ours = all.filter(
    ({ headRepositoryOwner: owner }) => !owner?.login || owner.login.toLowerCase() === head.owner.toLowerCase(),
  );
  return ours.find(({ state }) => state === "OPEN") ?? ours.find((each) => each.number === number);
}

/** Version 0.1 pushed the run's own branch, and kept no record. */
export async function adoptOldPullRequest(landing: Landing): Promise<void> {
  const { github, run } = landing;
  const { branch = "" } = run.state.spec.workspace ?? {};
  const [pushed] = await github.checkout.lines(["for-each-ref", "--format=%(objectname)", `refs/remotes/*/${branch}`]);
  if (!pushed || readRecord(run.summary()).branch) return;
  const destination = await destinationOf(github, run.state.spec.git?.base_branch, undefined);
  const found = await findPullRequest(landing, destination, branch);
  const commit = found && (await github.checkout.mergeBase(pushed, `refs/heads/${branch}`));
  if (!found || !commit) return;
  const pullRequest = { number: found.number, html_url: found.url };
  updateRecord(run.summary(), {
    destination,
    branch,
    pullRequest,
    pushed: { commit, tree: commit, head: commit, branch },
  });
}

function totalsOf({ store, run }: Landing): Totals {
  const runs = store.summaries().filter((each) => workspaceIdOf(each) === workspaceIdOf(run.summary()));
  const sum = (part: (each: RunSummary) => number | null): number =>
    runs.reduce((total, each) => total + (part(each) ?? 0), 0);
  const isPriced = runs.every(({ total_usd_micros }) => total_usd_micros !== null);
  return {
    usdMicros: isPriced ? sum((each) => each.total_usd_micros) : null,
    tokens: sum((each) => each.total_tokens),
    durationMs: sum((each) => each.duration_ms),
  };
}

async function freeBranch(
  { github, run }: Landing,
  destination: Destination,
  title: string,
  given?: string,
): Promise<string> {
  const url = await urlOf(github.checkout, destination.remote, destination);
  if (given === undefined) {
    const name = branchNameFor(title);
    const isUsed = name === readRecord(run.summary()).branch || (await github.tipOf(url, name));
    return isUsed ? `${name}-${run.id.slice(-6).toLowerCase()}` : name;
  }
  if (await github.tipOf(url, given))
    throw new FabroError(
      "invalid_request",
      `${destination.remote} already has a branch ${given}. Choose another name.`,
    );
  return given;
}

/** Commits the plan and pushes it. With `isNew` it goes to a new branch, for a new pull request. */
async function push(
  landing: Landing,
  destination: Destination,
  plan: RoundPlan,
  isNew: boolean,
  options: Options,
  warnings: string[],
): Promise<void> {
  const { store, run, github } = landing;
  const summary = run.summary();
  const record = readRecord(summary);
  const described =
    needsMessage(plan) || (isNew && (options.title === undefined || options.body === undefined))
      ? await describeWork(run, store.jobs, github.env, plan)
      : undefined;
  if (described?.warning) warnings.push(described.warning);
  const draft = { title: options.title ?? described?.title ?? "", body: options.body ?? described?.body ?? "" };
  const branch = (!isNew && record.branch) || (await freeBranch(landing, destination, draft.title, options.branch));
  // A squash merge of one commit takes its subject, not the pull request's title.
  const message = (described?.commit_message ?? "").replace(/.*/, (subject) => (isNew && options.title) || subject);
  const commit = await store.jobs.run("commitRound", summary, github.env, plan, message);
  await github.checkout.text(["update-ref", refOf(landing, "pushed"), commit]);

  const round = { commit, tree: plan.tree, head: plan.head, branch };
  const forced = [...new Set([...record.forced, ...plan.forced])];
  updateRecord(summary, {
    destination,
    branch,
    forced,
    pushing: round,
    ...(isNew && { draft, pullRequest: undefined }),
  });
  await github.run("git", [
    "push",
    "--quiet",
    "--no-follow-tags",
    "--",
    destination.remote,
    `${commit}:refs/heads/${branch}`,
  ]);
  updateRecord(summary, { pushed: round, pushing: undefined });
  const { leftOut = [] } = plan;
  const added = plan.forced.filter((path) => !record.forced.includes(path) && !leftOut.includes(path));
  if (added.length > 0)
    warnings.push(`The pull request has your own changes to these files too: ${excerpt(added.join(", "), 300)}.`);
  if (leftOut.length > 0)
    warnings.push(`The pull request lacks the run's changes to these files: ${excerpt(leftOut.join(", "), 300)}.`);
  if (isNew && plan.unpushed > 0)
    warnings.push(
      `The run started from ${plural(plan.unpushed, "commit")} of yours that the base branch lacks. The pull request has only its own work.`,
    );
}

async function create(
  landing: Landing,
  record: PullRequestRecord,
  destination: Destination,
  options: Options,
): Promise<string> {
  const { github, run } = landing;
  const { target, head, base } = destination;
  const { draft: isDraft = true, auto_merge } = run.state.spec.settings.pull_request ?? {};
  const isFork = head.owner.toLowerCase() !== target.owner.toLowerCase();
  const flags = [
    `--head=${isFork ? `${head.owner}:` : ""}${record.branch}`,
    `--title=${options.title ?? record.draft?.title}`,
    "--body-file=-",
    ...(base ? [`--base=${base}`] : []),
    // GitHub cannot auto-merge a draft.
    ...(isDraft && !auto_merge ? ["--draft"] : []),
  ];
  const body = [options.body ?? record.draft?.body, detailsOf(run.state, totalsOf(landing))];
  return github.pr(target, ["create", ...flags], body.filter(Boolean).join("\n\n"));
}

async function refresh(
  landing: Landing,
  { target }: Destination,
  { number, body = "" }: Listed,
  options: Options,
): Promise<void> {
  const details = detailsOf(landing.run.state, totalsOf(landing));
  const changed = options.body === undefined ? withDetails(body, details) : `${options.body}\n\n${details}`;
  if (changed === body && options.title === undefined && options.base === undefined) return;
  const changes = { title: options.title, base: options.base, body: changed };
  await landing.github.json(target, `${pathOf(target)}/pulls/${number}`, changes, "PATCH");
}

async function checkBranchName({ github }: Landing, branch: string | undefined): Promise<void> {
  if (branch === undefined) return;
  await github.checkout.text(["check-ref-format", `refs/heads/${branch}`]).catch(() => {
    throw new FabroError("invalid_request", `Git does not allow "${excerpt(branch, 100)}" as a branch's name.`);
  });
}

export async function publish(landing: Landing, options: Options = {}): Promise<PullRequest> {
  const { store, run, github } = landing;
  const { spec, hasWorkspace } = run.state;
  const [summary, id] = [run.summary(), shortId(run.id)];
  if (!hasWorkspace) throw new FabroError("no_workspace", `Run ${id} has no branch of its own to push.`);
  checkHasEnded(run);
  await checkBranchName(landing, options.branch);
  await adoptOldPullRequest(landing);
  let { record, tip } = await fetchHead(landing);
  const known =
    record.destination &&
    record.branch &&
    (await findPullRequest(landing, record.destination, record.branch, record.pullRequest?.number));
  const [open, closed] = !known ? [] : known.state === "OPEN" ? [known] : [undefined, known];
  if (!open) updateRecord(summary, { round: undefined });
  if (options.mustBeOpen && !open)
    throw new FabroError(
      "wrong_run_state",
      `The pull request is no longer open. To open another with the new work: fabro pr create ${id}`,
    );
  // The branch may be there without its pull request, after a crash or a failure.
  const isOut = !closed && tip !== undefined && record.pushed !== undefined && record.pushed.branch === record.branch;
  if (isOut && options.branch !== undefined && options.branch !== record.branch)
    throw new FabroError("invalid_request", `The work of run ${id} is already on the branch ${record.branch}.`);
  const destination =
    isOut && record.destination && options.base === undefined
      ? record.destination
      : await destinationOf(github, spec.git?.base_branch, options.base);
  // What is pushed already keeps the commits that it builds on.
  destination.isBaseGiven = isOut ? record.destination?.isBaseGiven : options.base !== undefined;

  if (isOut && tip && record.pushed && tip !== record.pushed.commit) {
    const advice = `Have the agent resolve that: fabro pr sync ${id}`;
    const { pushed } = await mergeHead(landing, { destination, pushed: record.pushed }, tip, advice);
    record = updateRecord(summary, { pushed });
  }
  const target = await fetchTarget(landing, destination);
  // After a merge, what is new goes on top of the base branch.
  const merged =
    closed?.state === "MERGED" && record.pushed && target ? { ...record.pushed, commit: target } : undefined;
  const { remote, targetRemote = remote, isBaseGiven } = destination;
  const remotes = isBaseGiven && target ? [] : [remote, targetRemote];
  const request = {
    target,
    remotes,
    earlier: isOut ? record.pushed : merged,
    force: options.force || record.forced,
    overruled: options.overrule,
  };
  const plan = await store.jobs.run("planPush", summary, github.env, secretHashesOf(run.files), request);
  if (closed && (!plan.result || plan.tree === record.pushed?.tree))
    return { number: closed.number, html_url: closed.url };
  if (!plan.result && !isOut) throw new FabroError("no_workspace", `Run ${id} changed no file.`);
  const warnings = hasSucceeded(summary.status) ? [] : [`Run ${id} did not succeed, so its work may be unfinished.`];
  const warn = (error: unknown): void => void warnings.push(messageOf(error));
  const { auto_merge, merge_strategy = "squash" } = spec.settings.pull_request ?? {};
  // Work that was forced out, or that failed, needs a person to look at it.
  const needsPerson = !hasSucceeded(summary.status) || record.forced.length + plan.forced.length > 0;
  if (auto_merge && needsPerson && plan.result && open && record.forced.length === 0)
    await github.run("gh", ["pr", "merge", open.url, "--disable-auto"]).catch(warn);
  if (plan.result) await push(landing, destination, plan, !isOut, options, warnings);

  record = readRecord(summary);
  const current = isOut ? open : undefined;
  if (current) await refresh(landing, destination, current, options).catch(warn);
  const [html_url, number] =
    /\S+\/pull\/(\d+)/.exec(current?.url ?? (await create(landing, record, destination, options))) ?? [];
  if (!html_url) throw new FabroError("pull_request_failed", "gh pr create did not print a pull request URL.");
  const pullRequest = { number: Number(number), html_url };
  updateRecord(summary, { destination, pullRequest, draft: undefined });
  if (auto_merge && !needsPerson)
    await github.run("gh", ["pr", "merge", html_url, "--auto", `--${merge_strategy}`]).catch(warn);
  return { ...pullRequest, warning: warnings.join(" ") || undefined };
}
