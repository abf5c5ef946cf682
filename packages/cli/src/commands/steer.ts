import type { Client } from "@fabro/client";
import type { LineComment, RunSummary, SteerReceipt } from "@fabro/protocol";
import { codeOf, excerpt, FabroError, isFinalStatus, messageOf, shortId } from "@fabro/protocol";
import { findRun } from "../connection/connect.ts";
import { findTargets, forEachTarget } from "../connection/groups.ts";
import { parsePlace, pathInRun } from "../input/places.ts";
import { stdinLines } from "../input/stdin.ts";
import { checkedText, readSteer, type SteerContent } from "../input/steer-input.ts";
import { EXIT, type GlobalOptions, plain, printJson, printProgress, printResult } from "../output.ts";
import { describeReceipt, describeRemembered, type Sent } from "../views/receipts.ts";

interface SteerOptions extends GlobalOptions {
  interrupt?: boolean;
  followUp?: boolean;
  stage?: string;
  at?: string[];
  image?: string[];
  remember?: boolean;
  rememberUser?: boolean;
  wait?: boolean;
  textStdin?: boolean;
  lines?: boolean;
  all?: boolean;
}

interface Target {
  client: Client;
  run: RunSummary;
  options: SteerOptions;
  places: LineComment[];
}

function placeFrom(text: string): LineComment {
  const place = parsePlace(text);
  if (place) return place;
  throw new FabroError("usage", `--at takes PATH:LINE or PATH:FIRST-LAST, not "${excerpt(text, 100)}".`);
}

export async function steer(selector: string, words: string[], options: SteerOptions): Promise<number> {
  if (options.lines && words.some((word) => word !== "-")) {
    throw new FabroError("usage", "--lines reads its steers from stdin, so it takes no TEXT.");
  }
  const places = options.at?.map(placeFrom) ?? [];
  if (options.lines) return steerEachLine({ ...(await findRun(selector, "change")), options, places });
  const content = await readSteer(words, options);
  const { client, runs } = await findTargets(selector, options.all);
  return forEachTarget(runs, async (run) => {
    const target = { client, run, options, places };
    const receipt = await send(target, content);
    return () => report(target, receipt);
  });
}

async function send({ client, run, options, places }: Target, content: SteerContent): Promise<SteerReceipt> {
  const { interrupt, followUp: follow_up, stage } = options;
  const comments = options.at && places.map((place) => ({ ...place, path: pathInRun(place.path, run) }));
  const receipt = await client.steer(run.run_id, { ...content, comments, interrupt, follow_up, stage });
  if (receipt.text !== content.text)
    printProgress(`note: The steer held a credential, so it now reads: ${excerpt(receipt.text, 200)}`, "yellow");
  return receipt;
}

/** Goes on after a line that is refused for its own content. Any other error stops the remaining lines. */
async function steerEachLine(target: Target): Promise<number> {
  let exitCode: number = EXIT.ok;
  let count = 0;
  // With --wait, receipts are printed in order as they settle, while later lines are still sent at once.
  let reports: Promise<unknown> = Promise.resolve();
  const fail = (line: string, error: unknown): void => {
    printProgress(`error: "${excerpt(line, 40)}" was not sent. ${messageOf(error)}`, "red");
    exitCode = EXIT.failure;
  };
  try {
    for await (const raw of stdinLines()) {
      const line = plain(raw).trim();
      if (line === "") continue;
      count++;
      try {
        const receipt = await send(target, { text: checkedText(line) });
        reports = reports.then(async () => {
          const reported = await report(target, receipt).catch((error: unknown) =>
            printProgress(`error: ${messageOf(error)}`, "red"),
          );
          if (reported !== EXIT.ok) exitCode = EXIT.failure;
        });
        if (!target.options.wait) await reports;
      } catch (error) {
        fail(line, error);
        if (codeOf(error) === "invalid_request" || codeOf(error) === "use_answer_endpoint") continue;
        printProgress("No later line was sent either.", "red");
        break;
      }
    }
  } finally {
    await reports;
  }
  if (count === 0) throw new FabroError("invalid_request", "The steer text is blank: stdin had no lines.");
  return exitCode;
}

async function settled({ client, run }: Target, first: SteerReceipt): Promise<SteerReceipt> {
  if (isFinalStatus(first.status)) return first;
  const id = first.steer_id;
  // The run was looked up before the steer was sent, so all of the steer's events come after `last_seq`.
  for await (const event of client.follow(run.run_id, { sinceSeq: run.last_seq + 1 })) {
    if (event.event === "agent.steering.injected" && event.properties.steer_id === id) break;
    if (event.event === "agent.steer.dropped" && event.properties.steer_ids.includes(id)) break;
  }
  return client.receipt(run.run_id, id);
}

/** Saves the steer as a rule if asked to, and else suggests that for one that is repeated. False if saving failed. */
async function remember({ client, run, options }: Target, { steer_id, also_given_to }: SteerReceipt): Promise<boolean> {
  const command = `fabro steers ${shortId(run.run_id)} --remember${options.rememberUser ? "-user" : ""} ${steer_id}`;
  if (!options.remember && !options.rememberUser) {
    if (also_given_to)
      printProgress(
        `hint: Run ${shortId(also_given_to)} got this correction too. To make it a rule: ${command}`,
        "yellow",
      );
    return true;
  }
  try {
    printProgress(
      describeRemembered(await client.remember(run.run_id, steer_id, options.remember ? "project" : "user")),
    );
    return true;
  } catch (error) {
    printProgress(
      `error: The steer was sent, but not saved as a rule. ${messageOf(error)} Then run: ${command}`,
      "red",
    );
    return false;
  }
}

async function report(target: Target, first: SteerReceipt): Promise<number> {
  const { client, run, options } = target;
  const isSaved = await remember(target, first);
  const receipt = options.wait ? await settled(target, first) : first;
  if (options.json) printJson(options.all ? { run_id: run.run_id, ...receipt } : receipt);
  else {
    const sent: Sent = { kind: options.interrupt ? "interrupt" : receipt.kind, stage: options.stage };
    // The steer is already accepted, so a failure to fetch details must not look like a failure to send it.
    const steering = isFinalStatus(receipt.status)
      ? undefined
      : await client.steeringStatus(run.run_id).catch(() => undefined);
    printResult(describeReceipt(run, receipt, sent, steering));
  }
  return receipt.status === "dropped" || !isSaved ? EXIT.failure : EXIT.ok;
}
