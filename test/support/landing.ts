// A model for tests of the way from a task to a pull request.

export const DESCRIPTION = {
  title: "Speed up the importer",
  body: "## What\nIt is faster. Fixes #7, cc @alice",
  commit_message: "Speed up the importer\n\nIt reads each row once.",
};

export const asksForDescription = ({ system }) => system.includes("You write the pull request");

/** The newest thing that the agent was told. */
export const lastTold = ({ userTexts }) => userTexts.at(-1);

/**
 * Has the agent answer each new message once: `turnFor` gives the command to run, if any, and the reply after it.
 * Descriptions are answered with `DESCRIPTION`.
 */
export function respondWith(world, turnFor) {
  world.model.respond = (request) => {
    if (asksForDescription(request)) return request.say(`Here:\n${JSON.stringify(DESCRIPTION)}`);
    const [command, reply = "Done."] = turnFor(lastTold(request), request) ?? [];
    const hasRun =
      JSON.stringify(request.history).lastIndexOf("Exit code") >
      JSON.stringify(request.history).lastIndexOf(JSON.stringify(lastTold(request)).slice(1, -1));
    return command && !hasRun ? request.shell(command) : request.say(reply);
  };
}

/** Runs a task to its end, in which the agent runs `command`. */
export async function finishTask(world, command, args = []) {
  respondWith(world, () => [command]);
  const run = await world.handle((await world.ok(["exec", "speed up the importer", "-d", ...args])).trim());
  await run.succeeded();
  return run;
}

export async function commitAsUser(world, script) {
  const { code, stderr } = await world.sh(
    `${script}; git add -A . ':!notes.txt'; git -c user.name=me -c user.email=me@example.invalid commit -qm Later`,
  );
  if (code !== 0) throw new Error(stderr);
}
