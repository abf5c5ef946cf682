import { EventEmitter, once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { assertInvariant } from "./invariant.ts";

/** One run, as a program outside the project sees it: over HTTP and SSE. */
export class RunHandle {
  /** Journaled and live events, in the order they came. */
  seen = [];
  #arrivals = new EventEmitter().setMaxListeners(0);
  #world;
  #watching;

  constructor(world, id) {
    this.#world = world;
    this.id = id;
  }

  /** Follows the run's events from where it left off. Call it again after the supervisor was replaced. */
  async watch() {
    await this.#watching;
    const since = (this.seen.findLast(({ seq }) => seq)?.seq ?? 0) + 1;
    const response = await this.#world.open("GET", `/api/v1/runs/${this.id}/attach?since_seq=${since}&live=true`);
    let partial = "";
    response.setEncoding("utf8").on("error", () => {});
    response.on("data", (chunk) => {
      const lines = (partial + chunk).split("\n");
      partial = lines.pop();
      for (const line of lines) if (line.startsWith("data: ")) this.seen.push(JSON.parse(line.slice(6)));
      this.#arrivals.emit("events");
    });
    this.#watching = new Promise((resolve) => response.on("close", resolve));
    return this;
  }

  /** The first event, past or future, that has this name and passes `test`. */
  async event(name, test = () => true) {
    for (;;) {
      const found = this.seen.find((event) => event.event === name && test(event));
      if (found) return found;
      const last = this.seen.at(-1);
      if (last?.event === "run.failed" && !this.mayGoOn)
        throw new Error(`No ${name} came, and the run failed: ${last.properties.error}`);
      await once(this.#arrivals, "events");
    }
  }

  stage(name, stageId) {
    return this.event(name, ({ stage_id }) => stage_id === stageId);
  }

  named(name) {
    return this.journal().filter(({ event }) => event === name);
  }

  notices(code) {
    return this.named("run.notice")
      .filter(({ properties }) => properties.code === code)
      .map(({ properties }) => properties.message);
  }

  /** What each command printed. */
  outputs() {
    return this.named("command.completed").map(({ properties }) => properties.output);
  }

  /** The stages that started, without start and exit. */
  path() {
    return this.named("stage.started")
      .filter(({ properties }) => !["start", "exit"].includes(properties.handler_type))
      .map(({ stage_id }) => stage_id);
  }

  get journalPath() {
    return join(this.#world.home, "runs", this.id, "events.jsonl");
  }

  journal() {
    return readFileSync(this.journalPath, "utf8").split("\n").slice(0, -1).map(JSON.parse);
  }

  /** Waits for the end of the stream, checks the journal, and gives the terminal event. */
  async ended() {
    await this.#watching;
    const events = this.journal();
    assertInvariant(events);
    return events.findLast(({ event }) => event === "run.completed" || event === "run.failed");
  }

  async succeeded() {
    const { event, properties } = await this.ended();
    if (event !== "run.completed") throw new Error(`The run failed: ${properties.error}`);
  }

  api(method, path = "", body = undefined, headers = {}) {
    return this.#world.api(method, `/api/v1/runs/${this.id}${path}`, body, headers);
  }

  async summary() {
    return (await this.api("GET")).body;
  }

  /** Sends a steer that must be accepted, and gives its receipt. */
  async steer(text, options = {}) {
    const { status, body } = await this.api("POST", "/steer", { text, ...options });
    if (status !== 202) throw new Error(`The steer was refused: ${JSON.stringify(body)}`);
    return body;
  }

  async receipts() {
    return (await this.api("GET", "/steers")).body.data;
  }

  async answer(value, extra = {}) {
    const [question] = (await this.api("GET", "/questions")).body.data;
    return this.api("POST", `/questions/${question.id}/answer`, { value, ...extra });
  }
}
