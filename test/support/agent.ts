import { ONE_AGENT } from "./world.ts";

/** Starts an agent, and gives a function that makes one tool call and returns its result. */
export async function startAgent(world, args = [], source = ONE_AGENT) {
  const run = await world.start(source, args);
  const agent = { run, request: await world.model.next() };
  agent.first = agent.request;
  agent.call = async (name, input) => {
    agent.request.tool(name, input).finish();
    agent.request = await world.model.next();
    const { content, is_error } = agent.request.toolResults.at(-1);
    return is_error ? `ERROR ${content}` : content;
  };
  agent.finish = () => {
    agent.request.say("Done.");
    return run.succeeded();
  };
  return agent;
}
