import { endsRun, isFinished, messageOf, notice } from "@fabro/protocol";
import { closeUnsettled } from "../runs/endings.ts";
import type { Run } from "../runs/run.ts";
import { storeArtifact } from "../storage/artifacts.ts";
import { readImage, saveToolImage } from "../storage/images.ts";
import { appendToStageLog } from "./stage-logs.ts";
import type { WorkerOwner } from "./worker-link.ts";

/** Adapts a run to WorkerLink: journals the worker's events, and stores its logs, artifacts and images. */
export function runAsOwner(run: Run): WorkerOwner {
  const { id: runId, state, files } = run;
  return {
    runId,
    isFinished: () => isFinished(state.phase),
    inTurn: (work) =>
      run.exclusively((append) =>
        work(async (drafts) => {
          const terminal = drafts.find(endsRun);
          await append(terminal ? drafts.slice(0, drafts.indexOf(terminal)) : drafts);
          // Appended separately, because `closeUnsettled` needs the state after the earlier events.
          if (terminal) await append(closeUnsettled(state, terminal));
        }),
      ),
    onLive: (event) => run.emit("live", event),
    onHello: () => run.emit("changed"),
    readImage: (id) => readImage(files, id),
    storeFile(message) {
      if (message.type === "stage.log") return void appendToStageLog(files, message.stage_id, message.text);
      try {
        if (message.type === "image") return void saveToolImage(files, message.id, message.base64);
        return void storeArtifact(files, message.path, message.base64);
      } catch (error) {
        const file = message.type === "image" ? `image ${message.id}` : `artifact ${message.path}`;
        return notice("warn", "artifacts_failed", `The ${file} was not stored: ${messageOf(error)}`);
      }
    },
  };
}
