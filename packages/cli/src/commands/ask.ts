import { endsTurn, FabroError, type SessionEvent, subjectOf } from "@fabro/protocol";
import { findRun, namedServer } from "../connection/connect.ts";
import { readSteer } from "../input/steer-input.ts";
import type { GlobalOptions } from "../output.ts";
import { EXIT, plain, printJson, printProgress, printResult, takesControlCodes } from "../output.ts";
import { callerEnvironment } from "../submit/submission.ts";

interface AskOptions extends GlobalOptions {
  new?: boolean;
  model?: string;
  provider?: string;
}

/** A terminal gets the reply as it streams. A pipe gets only complete answers. */
function printer({ json, quiet }: GlobalOptions): (event: SessionEvent) => void {
  if (json) return printJson;
  const isStreamed = takesControlCodes(process.stdout);
  let shown = "";
  return ({ event, properties }) => {
    if (event === "run.session.assistant_delta" && isStreamed) {
      process.stdout.write(plain(properties.delta));
      shown += properties.delta;
    } else if (event === "run.session.assistant_discarded" || event === "run.session.assistant_message") {
      const text = "text" in properties && (isStreamed || properties.tool_call_count === 0) ? properties.text : "";
      if (text + shown !== "") printResult(text.startsWith(shown) ? text.slice(shown.length) : `\n${text}`.trimEnd());
      shown = "";
    } else if (event === "run.session.tool_call.started" && !quiet) {
      printProgress(`  ${properties.tool_name} ${subjectOf(properties.arguments)}`, "dim");
    }
  };
}

export async function ask(selector: string, words: string[], options: AskOptions): Promise<number> {
  if (words.length === 0 && process.stdin.isTTY)
    throw new FabroError("usage", 'Say what to ask: fabro ask RUN "question"');
  const { text, attachment, images } = await readSteer(words);
  if (attachment !== undefined || images)
    throw new FabroError("usage", "ask takes text alone, of up to 8192 characters.");
  const { client, run } = await findRun(selector, "read");
  const { model, provider } = options;
  const last = options.new || model || provider ? undefined : await client.lastSession(run.run_id);
  const session = last ?? (await client.createSession(run.run_id, { model, provider }));
  // Never send API keys to a server named with --server.
  const telling = client.tell(session.id, { input: text, env: namedServer() ? undefined : callerEnvironment() });
  // The turn may start before `telling` resolves, and Ctrl-C must not leave it spending.
  process.once("SIGINT", () =>
    telling.then(({ turnId }) => client.interruptTurn(session.id, turnId)).catch(() => process.exit(EXIT.interrupted)),
  );
  const { events } = await telling;

  const print = printer(options);
  for await (const event of events) {
    print(event);
    if (event.event === "run.session.turn.failed") throw new FabroError("ask_failed", event.properties.error);
    if (endsTurn(event)) return event.event === "run.session.turn.succeeded" ? EXIT.ok : EXIT.interrupted;
  }
  return EXIT.failure;
}
