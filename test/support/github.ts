// A stand-in for the parts of GitHub's GraphQL API that `gh pr` uses, on a unix socket, and a bare repository to push to.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { json } from "node:stream/consumers";

export async function startGitHub(world) {
  const github = { pulls: [], merges: [], remote: join(world.root, "remote.git"), isDown: false, onCreated: undefined };
  const repository = {
    id: "R1",
    name: "widgets",
    owner: { login: "acme" },
    viewerPermission: "WRITE",
    defaultBranchRef: { name: "main" },
  };
  async function answer({ query, variables = {} }) {
    if (query.includes("createPullRequest")) {
      const number = github.pulls.length + 1;
      const pull = {
        ...variables.input,
        id: `P${number}`,
        number,
        state: "OPEN",
        url: `https://github.com/acme/widgets/pull/${number}`,
      };
      github.pulls.push(pull);
      await github.onCreated?.();
      return { createPullRequest: { pullRequest: pull } };
    }
    if (query.includes("enablePullRequestAutoMerge"))
      return github.merges.push(variables.input.mergeMethod) && { enablePullRequestAutoMerge: {} };
    if (query.includes("__type")) return {};
    if (query.includes("pullRequest("))
      return { repository: { pullRequest: { ...github.pulls.at(-1), mergeStateStatus: "BLOCKED" } } };
    // `gh pr create` looks for itself too. It is told of none, so that a second one would show.
    const nodes = query.includes("PullRequestList")
      ? github.pulls.filter(({ headRefName }) => headRefName === variables.headBranch)
      : [];
    if (query.includes("pullRequests("))
      return { repository: { pullRequests: { nodes, totalCount: nodes.length, pageInfo: {} } } };
    return { repository, repo_000: repository, viewer: { login: "acme" } };
  }
  const server = createServer(async (request, response) => {
    const body = github.isDown ? { message: "Down for maintenance" } : { data: await answer(await json(request)) };
    response.writeHead(github.isDown ? 503 : 200, { "content-type": "application/json" }).end(JSON.stringify(body));
  });
  const socket = join(world.root, "github.sock");
  await once(server.listen(socket), "listening");
  world.cleanups.push(() => server.close().closeAllConnections());

  world.write(`${world.root}/.config/gh/config.yml`, `version: "1"\nhttp_unix_socket: ${socket}\n`);
  Object.assign(world.env, { GH_TOKEN: "dummy-token-for-tests", GH_REPO: "acme/widgets" });
  world.git("init", "-q", "--bare", github.remote);
  world.git("remote", "add", "origin", "https://github.com/acme/widgets.git");
  world.git("remote", "set-url", "--push", "origin", github.remote);
  return github;
}
