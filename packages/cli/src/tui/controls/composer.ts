import { describeComments } from "@fabro/format";
import type { LineComment, Steer, SteerKind } from "@fabro/protocol";
import {
  characterCount,
  codeOf,
  excerpt,
  FabroError,
  filesRootOf,
  MAX_STEER_CHARACTERS,
  messageOf,
  placeOf,
  plural,
  steerTargetsOf,
  steerTextProblem,
  textForImages,
  undeliveredSteers,
} from "@fabro/protocol";
import { ulid } from "ulid";
import type { Span } from "../../output.ts";
import { hanging, type Row } from "../../views/cells.ts";
import { type Hint, rule } from "../terminal/chrome.ts";
import { Editor } from "../terminal/editor.ts";
import type { Key } from "../terminal/keys.ts";
import type { Size } from "../terminal/terminal.ts";
import { DraftImages, droppedImagePaths } from "./draft-images.ts";
import { completeMention, mentionedLines } from "./mentions.ts";
import type { RunHandle } from "./run-handle.ts";

const MAX_WAITING_ROWS = 4;
const KIND_BY_KEY: Record<string, SteerKind> = { return: "append", "ctrl+x": "interrupt", "ctrl+t": "follow_up" };
const ADOPTED = "The question is closed, so what you typed was moved to the steer box.";
const TOO_LONG = `That is far more than the ${MAX_STEER_CHARACTERS} characters of a steer. Pipe it to fabro steer, which attaches it.`;
const NOT_AN_ANSWER =
  "The run waits for an answer, and a steer is never taken as one. ^O answers; Tab picks a later stage.";

/** The steer input box. Typed text is never lost: a steer that is refused or withdrawn returns to the box. */
export class Composer {
  /** The stage to steer. Undefined means every agent. */
  stage: string | undefined;
  readonly #run: RunHandle;
  readonly #editor = new Editor();
  /** Sent and not yet seen in the journal, each with whether it was accepted. */
  readonly #sending = new Map<Steer, boolean>();
  readonly #withdrawn = new Set<string>();
  /** The attachment of a withdrawn steer, kept so that it is sent again with the text. */
  #attachment: string | undefined;
  /** Its comments too, apart from those that its text mentions. */
  #comments: LineComment[] = [];
  #images: DraftImages;
  #needsConfirming = false;

  constructor(run: RunHandle) {
    this.#run = run;
    this.#images = new DraftImages(run);
  }

  get draft(): string {
    return this.#editor.text;
  }

  get imageCount(): number {
    return this.#images.count;
  }

  get isEmpty(): boolean {
    return this.draft === "" && this.#images.count === 0;
  }

  /** Text not known to be in the journal: the steers in flight, and then the draft. */
  get unsent(): (Omit<Steer, "steer_id" | "kind"> & { mayBeSent: boolean })[] {
    const kept = { attachment: this.#attachment, comments: this.#comments };
    const draft = { text: this.draft.trim(), stage: this.stage, ...kept, mayBeSent: false };
    const sending = [...this.#sending]
      .filter(([, isAccepted]) => !isAccepted)
      .map(([steer]) => ({ ...steer, mayBeSent: true }));
    return [...sending, draft].filter(({ text }) => text !== "");
  }

  /** Takes over text typed for a question that has closed. It was no steer, so sending it takes two presses. */
  adopt(words: string): void {
    this.#editor.restore(words);
    this.#needsConfirming = true;
    this.#run.requests.notice = [ADOPTED, "yellow"];
  }

  press(key: Key): void {
    const kind = KIND_BY_KEY[key.name];
    const dropped = key.name === "paste" ? droppedImagePaths(key.text) : [];
    for (const path of dropped) this.#images.addFile(path);
    if (kind && this.#needsConfirming) {
      this.#needsConfirming = false;
      this.#run.requests.notice = [`${ADOPTED} Press it again to send that text as a steer.`, "yellow"];
    } else if (kind && (this.draft.trim() !== "" || this.#images.count > 0)) this.#send(kind);
    else if (kind === "interrupt") this.hold();
    else if (kind === "follow_up") this.#run.requests.notice = ["Type the follow-up first.", "dim"];
    else if (key.name === "ctrl+v") this.#images.pasteFromClipboard();
    else if (key.name === "backspace" && this.#editor.beforeCursor === "" && !key.isRepeat) this.#images.removeLast();
    else if (key.name === "ctrl+r") this.#withdraw();
    else if (key.name === "tab") this.#completeOrPickStage();
    else if (key.name === "shift+tab") this.#pickStage(-1);
    else if (dropped.length > 0) this.#editor.insert(`${key.text.trim()} `);
    else if (!this.#editor.press(key)) this.#run.requests.notice = [TOO_LONG, "red"];
    if (this.draft !== "") return;
    this.#attachment = undefined;
    this.#comments = [];
    this.#needsConfirming = false;
  }

  /** Interrupts the agent without a steer. */
  hold(): void {
    const { client, requests, runId } = this.#run;
    const { stage } = this;
    requests.add(() => client.interrupt(runId, stage));
  }

  hints(): Hint[] {
    return [
      ["Enter", "send"],
      ["^X", "interrupt"],
      ["^T", "follow up"],
      ["Tab", "stage"],
      ["^R", "withdraw"],
      ["^J", "new line"],
      ["^V", "image"],
    ];
  }

  waitingRows(): Row[] {
    const rows = this.#waiting().map((steer): Row => {
      const { text, kind, stage, attachment, comments, images } = steer;
      const details = [
        kind !== "append" && kind.replace("_", "-"),
        stage && `for ${stage}`,
        attachment && "with an attachment",
        comments?.length && describeComments(comments),
        images && `with ${plural(images.length, "image")}`,
      ];
      const about = details.filter(Boolean).join(", ");
      return [
        [`» ${this.#sending.get(steer) === false ? "sending" : "waiting"}${about && ` (${about})`}: `, "magenta"],
        [excerpt(text, 300)],
      ];
    });
    if (rows.length <= MAX_WAITING_ROWS) return rows;
    return [
      [[`» ${rows.length - MAX_WAITING_ROWS + 1} more are waiting`, "magenta"]],
      ...rows.slice(1 - MAX_WAITING_ROWS),
    ];
  }

  rows({ width, height }: Size, title: Row, hasFocus: boolean): Row[] {
    const typed = this.#editor.rows(width - 2, Math.max(1, Math.floor(height / 4)), hasFocus);
    if (this.draft === "" && hasFocus) typed[0]?.push(["Type a correction for the agent", "dim"]);
    const length = characterCount(this.draft.trim());
    const target: Span = this.stage === undefined ? ["to every agent", "dim"] : [`to ${this.stage}`, "magenta"];
    const remark: Row =
      length > MAX_STEER_CHARACTERS ? [[`${length} of ${MAX_STEER_CHARACTERS} characters`, "red"]] : [];
    const kept = [
      this.#attachment && "its attachment",
      this.#comments.length && plural(this.#comments.length, "comment"),
      this.#images.describe(),
    ]
      .filter(Boolean)
      .join(" and ");
    return [
      rule(width, title, [target]),
      ...hanging([["> ", hasFocus ? "bold" : "dim"]], typed),
      rule(width, kept ? [[`with ${kept}`, "dim"]] : [], remark),
    ];
  }

  #waiting(): Steer[] {
    const steers = this.#run.state()?.steers;
    for (const steer of this.#sending.keys()) if (steers?.all.has(steer.steer_id)) this.#sending.delete(steer);
    const waiting = [...(steers ? undeliveredSteers(steers) : []), ...this.#sending.keys()];
    return waiting.filter(({ steer_id }) => !this.#withdrawn.has(steer_id));
  }

  #send(kind: SteerKind): void {
    const { client, requests, runId } = this.#run;
    const text = this.draft.trim() || textForImages(this.#images.count);
    const problem = steerTextProblem(text);
    if (problem) {
      requests.notice = [problem, "red"];
      return;
    }
    const comments = [...this.#comments, ...this.#mentionedIn(this.draft)];
    const steer = {
      steer_id: ulid(),
      text,
      kind,
      stage: this.stage,
      attachment: this.#attachment,
      comments,
    };
    const { steer_id: id, stage, attachment } = steer;
    const [images, imagesToSend] = [this.#images, this.#images.toSend()];
    // It may fail before the request's turn comes.
    imagesToSend.catch(() => {});
    this.#editor.take();
    this.#images = new DraftImages(this.#run);
    this.#sending.set(steer, false);
    requests.add(async () => {
      try {
        await client.steer(runId, {
          id,
          text,
          stage,
          attachment,
          comments,
          images: await imagesToSend,
          interrupt: kind === "interrupt",
          follow_up: kind === "follow_up",
        });
        this.#sending.set(steer, true);
      } catch (error) {
        this.#sending.delete(steer);
        this.#takeBack(steer);
        this.#images.takeBack(images);
        throw new Error(`Not sent. ${codeOf(error) === "use_answer_endpoint" ? NOT_AN_ANSWER : messageOf(error)}`);
      }
    });
  }

  #withdraw(): void {
    const { client, requests, runId } = this.#run;
    requests.add(async () => {
      const steer = this.#waiting().at(-1);
      if (!steer) throw new FabroError("steer_not_found", "No steer is waiting, so there is none to withdraw.");
      const fitsDraft = steer.stage === this.stage && !(steer.attachment && this.#attachment);
      if (this.draft !== "" && !fitsDraft)
        throw new Error("That steer has another stage or attachment than this text. Send or clear the text first.");
      await client.withdraw(runId, steer.steer_id);
      this.#withdrawn.add(steer.steer_id);
      this.#takeBack(steer);
    });
  }

  #takeBack({ text, stage, attachment, comments = [], images = [] }: Steer): void {
    this.#images.takeBack(images);
    const mentioned = this.#mentionedIn(text).map(placeOf);
    this.#comments.push(...comments.filter((comment) => comment.text || !mentioned.includes(placeOf(comment))));
    if (this.draft === "") this.stage = stage;
    this.#attachment ??= attachment;
    this.#editor.restore(text);
  }

  #mentionedIn(text: string): LineComment[] {
    const spec = this.#run.state()?.spec;
    return spec ? mentionedLines(text, filesRootOf(spec)) : [];
  }

  #completeOrPickStage(): void {
    const spec = this.#run.state()?.spec;
    const completion = spec && completeMention(this.#editor.beforeCursor, filesRootOf(spec));
    if (!completion) return this.#pickStage(1);
    const { rest, matches } = completion;
    this.#editor.insert(rest);
    if (matches.length !== 1)
      this.#run.requests.notice = [excerpt(matches.join("  "), 300) || "No file of the run starts like that.", "dim"];
  }

  #pickStage(step: 1 | -1): void {
    const state = this.#run.state();
    const targets = [undefined, ...(state ? steerTargetsOf(state) : [])];
    const at = targets.indexOf(this.stage);
    this.stage = at === -1 ? undefined : targets.at((at + step) % targets.length);
  }
}
