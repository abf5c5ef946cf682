// What became of each undo of a run.
import type { UndoReceipt } from "../api/steps.ts";
import type { PropertiesOf, RunEvent } from "../events/events.ts";
import type { UndoResult } from "../events/step-events.ts";
import { selectorMatches } from "../ids.ts";
import type { RunState } from "./run-state.ts";

export interface UndoState extends PropertiesOf<"run.undo"> {
  stageId: string;
  /** Whether the agent is to be held afterwards. A steer, such as the undo's own text, clears this. */
  holds: boolean;
  started?: PropertiesOf<"undo.started">;
  result?: UndoResult;
  refusal?: Pick<PropertiesOf<"undo.refused">, "code" | "message">;
}

export interface Undos {
  undos: Map<string, UndoState>;
  /** Accepted, and neither completed nor refused. Oldest first. */
  owedUndos: Set<UndoState>;
  /** The linked run that an undo started in this run's place. */
  undoneInto?: string;
}

export function applyToUndos(state: RunState, event: RunEvent): void {
  const { undos, owedUndos } = state;
  const settle = (id: string, outcome: Partial<UndoState>): UndoState | undefined => {
    const undo = undos.get(id);
    return undo && owedUndos.delete(undo) ? Object.assign(undo, outcome) : undefined;
  };
  switch (event.event) {
    case "run.undo": {
      const undo = { ...event.properties, stageId: event.stage_id ?? "", holds: true };
      undos.set(undo.undo_id, undo);
      if (undo.new_run_id === undefined) owedUndos.add(undo);
      else state.undoneInto = undo.new_run_id;
      return;
    }
    case "undo.started":
      Object.assign(undos.get(event.properties.undo_id) ?? {}, { started: event.properties });
      return;
    case "undo.completed": {
      const { undo_id, text: _note, ...result } = event.properties;
      const undo = settle(undo_id, { result });
      if (undo) Object.assign(state.stages.get(undo.stageId) ?? {}, { held: undo.holds });
      return;
    }
    case "undo.refused":
      settle(event.properties.undo_id, { refusal: event.properties });
      return;
    // The supervisor and the worker may see these three on different sides of `undo.completed`, and must still agree.
    case "run.steer":
      for (const undo of owedUndos)
        undo.holds &&= !selectorMatches(event.properties.stage ?? undo.stageId, undo.stageId);
      return;
    case "run.interrupt":
      for (const undo of owedUndos) undo.holds ||= event.properties.stage_ids.includes(undo.stageId);
      return;
    case "run.unpause.requested":
      for (const undo of owedUndos) undo.holds = false;
      return;
    case "run.resumed":
      state.undoneInto = undefined;
      return;
    case "run.completed":
    case "run.failed": {
      const refusal = { code: "undo_unavailable", message: "The run ended before the undo began." } as const;
      for (const { undo_id, started } of owedUndos) if (!started) settle(undo_id, { refusal });
      return;
    }
  }
}

/** An undo's text is a steer with the undo's id. It may be delivered only once the undo has completed. */
export function awaitsUndo({ undos }: Undos, steerId: string): boolean {
  const undo = undos.get(steerId);
  return undo !== undefined && undo.result === undefined;
}

export function undoOwedTo({ owedUndos }: Undos, stageId: string): UndoState | undefined {
  return [...owedUndos].find((undo) => undo.stageId === stageId);
}

export function undoReceiptOf({ undo_id, from_step, new_run_id, result, refusal }: UndoState): UndoReceipt {
  const status = refusal ? "refused" : result || new_run_id ? "completed" : "accepted";
  const empty = { from_step: from_step ?? null, steps: [], files: [], commands: [], not_restored: [] };
  return { undo_id, status, ...empty, ...result, new_run_id, reason: refusal?.message };
}
