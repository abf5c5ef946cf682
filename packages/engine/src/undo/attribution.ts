import { MAX_FILES_LISTED, type StepChange } from "@fabro/protocol";

/** Tool calls or a command that may be changing files. */
export interface Writer {
  stageId: string;
  /** Undefined for a one-shot program, whose step has no number until it replies. */
  step: number | undefined;
  /** The only paths that it writes, if they are known. */
  paths?: readonly string[];
}

/**
 * Says whose each changed file is. With one stage writing, all are its newest step's. With several, a file belongs to
 * the stages that named it, or else to those that could have written anything.
 */
export function changesByWriter(
  writers: readonly Writer[],
  files: readonly string[],
): Pick<StepChange, "step" | "files" | "overlap">[] {
  const stages = [...new Set(writers.map(({ stageId }) => stageId))].map((id) => {
    const own = writers.filter(({ stageId }) => stageId === id);
    return {
      step: Math.max(...own.map(({ step }) => step ?? 0)),
      named: new Set(own.flatMap(({ paths }) => paths ?? [])),
      writesAnything: own.some(({ paths }) => !paths),
    };
  });
  const ownersOf = (path: string): typeof stages =>
    [stages.filter(({ named }) => named.has(path)), stages.filter(({ writesAnything }) => writesAnything)].find(
      ({ length }) => length > 0,
    ) ?? stages;
  return stages.flatMap((stage): ReturnType<typeof changesByWriter> => {
    const { step } = stage;
    if (step === 0) return [];
    if (stages.length === 1) return [{ step, files: files.slice(0, MAX_FILES_LISTED) }];
    const own = files.filter((path) => ownersOf(path).includes(stage));
    const [alone, shared] = [true, false].map((is) => own.filter((path) => (ownersOf(path).length === 1) === is));
    return [
      ...(alone?.length ? [{ step, files: alone, overlap: "own_files" as const }] : []),
      ...(shared?.length ? [{ step, files: shared, overlap: "shared_files" as const }] : []),
    ];
  });
}
