// A stand-in for the parts of GitHub's API that fabro and gh use, on a unix socket, with bare repositories to push to.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { needs } from "./terminal.ts";
import { scenario } from "./world.ts";

class Refusal extends Error {}
const refuse = (message, status = 422) => {
  throw Object.assign(new Refusal(message), { status });
};
const user = (login) => ({ __typename: "User", login });

/** The user is "me". With `fork`, origin is me/widgets and upstream is acme/widgets, to which they cannot push. */
export async function startGitHub(world, { fork = false } = {}) {
  const bare = (owner) => join(world.root, `${owner}.git`);
  const headOwner = fork ? "me" : "acme";
  const git = (owner, ...args) => world.git("-C", bare(owner), ...args);
  const tipOf = (owner, branch) => git(owner, "for-each-ref", "--format=%(objectname)", `refs/heads/${branch}`);
  let lastId = 0;
  const commentBy = (login, body, more) => ({
    id: `C${++lastId}`,
    body,
    author: user(login),
    editor: null,
    lastEditedAt: null,
    viewerDidAuthor: login === "me",
    ...more,
  });

  const github = {
    pulls: [],
    merges: [],
    threads: [],
    comments: [],
    reviews: [],
    checks: [],
    writers: ["alice"],
    /** By commit, who pushed it if that was not the user. */
    pushers: new Map(),
    remote: bare(headOwner),
    upstream: bare("acme"),
    isDown: false,
    /** Awaited before each answer, with the name of what was just done. */
    after: async (_what) => {},
    git: (...args) => git(headOwner, ...args),
    head: () => tipOf(headOwner, github.pulls.at(-1).headRefName),
    commentBy,
    /** Starts a thread on a line of the pull request's head. */
    thread(path, line, login, body) {
      const lines = github.git("show", `${github.head()}:${path}`).split("\n").slice(0, line);
      const diffHunk = [`@@ -0,0 +1,${line} @@`, ...lines.map((each) => `+${each}`)].join("\n");
      const nodes = [commentBy(login, body, { diffHunk, state: "SUBMITTED" })];
      const place = { path, line, originalLine: line, startLine: null, originalStartLine: null, diffSide: "RIGHT" };
      github.threads.push({ id: `T${++lastId}`, isResolved: false, ...place, comments: { nodes } });
      return github.threads.at(-1);
    },
    failCheck(name, log) {
      github.checks.push({
        id: ++lastId,
        name,
        log,
        head_sha: github.head(),
        conclusion: "failure",
        app: { slug: "github-actions" },
      });
    },
    /** Someone else commits to a branch, in a clone of their own. `author` is whom the commit names. */
    async push(login, script, { owner = headOwner, branch = github.pulls.at(-1).headRefName, author = login } = {}) {
      const clone = join(world.root, `clone-${++lastId}`);
      const identity = `git config user.name ${author}; git config user.email ${author}@example.invalid`;
      const line = `set -e; git clone -q -b ${branch} ${bare(owner)} ${clone}; cd ${clone}; ${identity}; ${script}; git add -A; git commit -q --allow-empty -m "By ${author}"; git push -qf`;
      const { code, stderr } = await world.sh(line);
      assert.equal(code, 0, stderr);
      github.pushers.set(tipOf(owner, branch), login);
    },
  };

  function ownCommits({ headRefName, baseRefName }) {
    git(headOwner, "fetch", "-q", bare("acme"), `+refs/heads/${baseRefName}:refs/base`);
    return git(headOwner, "log", "--format=%H %an %s", `refs/base..refs/heads/${headRefName}`)
      .split("\n")
      .filter(Boolean);
  }

  function createPull({ headRefName: label, ...input }) {
    const [headRefName, owner = "acme"] = label.split(":").reverse();
    if (input.repositoryId !== "acme") refuse("The test expects the pull request in acme/widgets.");
    if (owner !== headOwner || !tipOf(owner, headRefName)) refuse("Head sha can't be blank, Head ref must be a branch");
    if (!tipOf("acme", input.baseRefName)) refuse("Base sha can't be blank, Base ref must be a branch");
    if (ownCommits({ ...input, headRefName }).length === 0) refuse("No commits between the branches");
    if (input.title.length > 256 || input.body.length > 65_536) refuse("Title or body is too long");
    // GitHub refuses this too. The test must see that it was tried.
    if (github.pulls.some((pull) => pull.state === "OPEN" && pull.headRefName === headRefName))
      world.model.violations.push("a second pull request");
    const number = github.pulls.length + 1;
    const url = `https://github.com/acme/widgets/pull/${number}`;
    github.pulls.push({
      ...input,
      headRefName,
      headRepositoryOwner: { login: owner },
      id: `P${number}`,
      number,
      state: "OPEN",
      url,
    });
    return github.pulls.at(-1);
  }

  function discussion({ number, after }) {
    // One thread a page, so that paging is always at work.
    const at = Number(after ?? 0);
    const pageInfo = { hasNextPage: at + 1 < github.threads.length, endCursor: `${at + 1}` };
    const lists = { reviews: { nodes: github.reviews }, comments: { nodes: github.comments } };
    const pullRequest = {
      state: github.pulls[number - 1].state,
      ...lists,
      reviewThreads: { pageInfo, nodes: github.threads.slice(at, at + 1) },
    };
    return { viewer: { login: "me" }, repository: { pullRequest } };
  }

  function graphql({ query, variables = {} }) {
    const owner = variables.owner ?? /owner: "(\w+)"/.exec(query)?.[1];
    const viewerPermission = owner === headOwner ? "WRITE" : "READ";
    const repository = {
      id: owner,
      name: "widgets",
      owner: { login: owner },
      viewerPermission,
      defaultBranchRef: { name: "main" },
    };
    if (query.includes("createPullRequest"))
      return ["created", { createPullRequest: { pullRequest: createPull(variables.input) } }];
    if (query.includes("addPullRequestReviewThreadReply")) {
      const thread = github.threads.find(({ id }) => id === variables.thread) ?? refuse("Could not resolve to a node");
      thread.comments.nodes.push(commentBy("me", variables.body));
      return ["replied", {}];
    }
    if (query.includes("reviewThreads")) return ["read", discussion(variables)];
    if (query.includes("enablePullRequestAutoMerge")) {
      if (github.pulls.at(-1).draft) refuse("Pull request is a draft");
      github.merges.push(variables.input.mergeMethod);
      return ["merged", { enablePullRequestAutoMerge: {} }];
    }
    if (query.includes("disablePullRequestAutoMerge")) {
      github.merges.push("disabled");
      return ["", { disablePullRequestAutoMerge: {} }];
    }
    if (query.includes("__type")) return ["", {}];
    if (query.includes("pullRequest("))
      return ["", { repository: { pullRequest: { ...github.pulls.at(-1), mergeStateStatus: "BLOCKED" } } }];
    // `gh pr create` looks for itself too. It is told of none, so that a second one would show.
    const nodes = query.includes("PullRequestList")
      ? github.pulls.filter(({ headRefName }) => headRefName === variables.headBranch)
      : [];
    if (query.includes("pullRequests("))
      return ["", { repository: { pullRequests: { nodes, totalCount: nodes.length, pageInfo: {} } } }];
    return ["", { repository, repo_000: repository, viewer: { login: "me" } }];
  }

  function rest(method, { pathname, searchParams }, body) {
    const [, owner, path] = /^\/repos\/(\w+)\/widgets\/(.*)/.exec(pathname) ?? [];
    const [kind, id, more, last] = path?.split("/") ?? [];
    if (kind === "activity" && owner === headOwner) {
      const log = git(owner, "log", "--walk-reflogs", "--format=%H", searchParams.get("ref")).split("\n");
      return ["", log.map((after) => ({ after, actor: { login: github.pushers.get(after) ?? "me" } }))];
    }
    if (owner !== "acme") refuse("Not Found", 404);
    if (kind === "pulls" && method === "PATCH") return ["edited", Object.assign(github.pulls[id - 1], body)];
    if (kind === "pulls" && more === "commits")
      return [
        "",
        ownCommits(github.pulls[id - 1])
          .map((line) => line.split(" "))
          .map(([sha, login, ...words]) => ({ sha, author: { login }, commit: { message: words.join(" ") } })),
      ];
    if (kind === "issues" && method === "POST")
      return ["replied", { id: github.comments.push(commentBy("me", body.body)) }];
    if (kind === "collaborators") {
      if (fork) refuse("Must have push access to view collaborator permission.", 403);
      return ["", { permission: github.writers.includes(id) ? "write" : "read" }];
    }
    if (more === "check-runs") return ["", { check_runs: github.checks.filter(({ head_sha }) => head_sha === id) }];
    if (more === "status") return ["", { statuses: [] }];
    if (kind === "actions" && last === "logs")
      return ["", github.checks.find((check) => check.id === Number(more)).log];
    return refuse("Not Found", 404);
  }

  const server = createServer(async (request, response) => {
    const send = (status, body) => {
      const isText = typeof body === "string";
      response
        .writeHead(status, { "content-type": isText ? "text/plain" : "application/json" })
        .end(isText ? body : JSON.stringify(body));
    };
    const url = new URL(request.url, "http://localhost");
    const isGraphql = url.pathname === "/graphql";
    // A gh that is killed breaks off its request.
    const body = await text(request).catch(() => undefined);
    if (body === undefined) return;
    try {
      if (github.isDown) return send(503, { message: "Down for maintenance" });
      const [what, result] = isGraphql
        ? graphql(JSON.parse(body))
        : rest(request.method, url, JSON.parse(body || "{}"));
      const answer = structuredClone(isGraphql ? { data: result } : result);
      await github.after(what);
      send(200, answer);
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      if (isGraphql) send(200, { errors: [{ type: "UNPROCESSABLE", message: error.message }] });
      else send(error.status, { message: error.message });
    }
  });
  const socket = join(world.root, "github.sock");
  await once(server.listen(socket), "listening");
  world.cleanups.push(() => server.close().closeAllConnections());

  world.write(`${world.root}/.config/gh/config.yml`, `version: "1"\nhttp_unix_socket: ${socket}\n`);
  world.env.GH_TOKEN = "dummy-token-for-tests";
  world.git("config", "--global", "user.name", "me");
  world.git("config", "--global", "user.email", "me@example.invalid");
  for (const [remote, owner] of Object.entries(fork ? { origin: "me", upstream: "acme" } : { origin: "acme" })) {
    const url = `https://github.com/${owner}/widgets.git`;
    world.git("init", "-q", "--bare", "-b", "main", bare(owner));
    git(owner, "config", "core.logAllRefUpdates", "true");
    world.git("config", "--global", `url.${bare(owner)}.insteadOf`, url);
    world.git("remote", "add", remote, url);
    world.git("push", "-q", remote, "main");
  }
  return github;
}

/** A test in a repository of `files` that is on GitHub. */
export function onGitHub(name, body, { files = { "old.txt": "old\n" }, fork, ...options } = {}) {
  const prepared = async (world) => {
    world.commit(files);
    await body(world, await startGitHub(world, { fork }));
  };
  scenario(name, prepared, { ...needs("gh"), timeout: 120_000, ...options });
}

/** Kills the supervisor once GitHub has done `what`, and before fabro hears of it. Resolves after the kill. */
export function killAfter(world, github, what) {
  return new Promise((resolve) => {
    github.after = async (done) => {
      if (done !== what) return;
      github.after = async () => {};
      resolve(await world.kill(Number(JSON.parse(world.read(`${world.home}/server.pid`)).pid)));
    };
  });
}
