import { listImages, STEER_PREFIX, type Turn, type UserTurn } from "@fabro/models/client";
import { answersIn } from "../tools/ask-user.ts";
import { imagesToKeep } from "./images.ts";

/** About 20,000 tokens. */
const MAX_EARLIER_INPUT_CHARACTERS = 80_000;
const MAX_FILES_LISTED = 100;

/** Inputs, steers and answers that are kept verbatim through every compaction, because a summary could distort them. */
export interface Earlier {
  inputs: UserTurn[];
  steers: string[];
}

/** The latest input is the current task, so it is kept however long it is. */
function newestThatFit(inputs: readonly UserTurn[]): UserTurn[] {
  let room = MAX_EARLIER_INPUT_CHARACTERS;
  const fits = ({ text, kind }: UserTurn, age: number): boolean => {
    room -= text.length;
    return room >= 0 || age === 0 || kind === "recalls";
  };
  return inputs.toReversed().filter(fits).toReversed();
}

/** Replaces all but the last turns with a summary. Old steers become a list, so that none looks new to the model. */
export function compacted(
  { turns, earlier, filesWritten }: { turns: Turn[]; earlier?: Earlier; filesWritten: Set<string> },
  { summary, preserved_turn_count }: { summary: string; preserved_turn_count: number },
): { turns: Turn[]; earlier: Earlier } {
  const cut = turns.length - preserved_turn_count;
  const said = turns.slice(0, cut).filter((turn) => turn.role === "user");
  const inputs = newestThatFit([
    ...(earlier?.inputs ?? []),
    ...said.filter(({ kind }) => kind === "input" || kind === "recalls"),
  ]);
  const steers = [
    ...(earlier?.steers ?? []),
    ...turns
      .slice(0, cut)
      .flatMap((turn) =>
        turn.role === "user" && turn.kind === "steer"
          ? turn.text.slice(STEER_PREFIX.length)
          : answersIn([turn]).map(({ text }) => text),
      ),
  ];
  const images = imagesToKeep(said);
  const files = [...filesWritten].slice(-MAX_FILES_LISTED);
  const text = [
    ...inputs.map(({ text }) => text),
    "## Your work so far\nThe conversation grew too long, so its earlier part was replaced by this summary. Carry on from it.",
    summary,
    files.length > 0 && `Files that you have written: ${files.join(", ")}`,
    steers.length > 0 &&
      "## Earlier corrections\nThe operator said this during that work, oldest first. You have had each already: it still holds, but is not new, so do not redo what you did for it.",
    steers.map((steer) => `- ${steer}`).join("\n"),
    listImages(images),
  ];
  const head: Turn = { role: "user", kind: "note", text: text.filter(Boolean).join("\n\n"), images };
  return { turns: [head, ...turns.slice(cut)], earlier: { inputs, steers } };
}
