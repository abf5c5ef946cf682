import { excerpt, formatDuration, shortId } from "@fabro/protocol";
import { connect, findRun } from "../connection/connect.ts";
import { type GlobalOptions, printEither } from "../output.ts";
import { answerCommand, describeQuestion } from "../views/question.ts";

export async function questions(selector: string | undefined, options: GlobalOptions): Promise<void> {
  const only = selector === undefined ? undefined : (await findRun(selector, "read")).run.run_id;
  const { data } = await connect().request("listAllQuestions");
  const waiting = data
    .filter(({ run_id }) => run_id === (only ?? run_id))
    .map((asked) => ({ ...asked, command: answerCommand(asked.run_id, asked) }));
  const describe = (asked: (typeof waiting)[number]): string => {
    const age = formatDuration(Date.now() - Date.parse(asked.asked_at));
    const heading = `${shortId(asked.run_id)}  ${excerpt(asked.title, 50)}  (${asked.stage}, waiting ${age}${asked.to ? `, for ${asked.to}` : ""})`;
    return [heading, describeQuestion(asked, true), `  ${asked.command}`].join("\n");
  };
  printEither(options, waiting, waiting.map(describe).join("\n\n") || "No question is waiting.");
}
