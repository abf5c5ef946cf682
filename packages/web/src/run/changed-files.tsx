import { diffOfFile } from "@fabro/format";
import { type FileChange, type FilePage, plural } from "@fabro/protocol";
import { type ReactNode, useEffect, useRef, useState } from "react";
import { client } from "../data/connection.ts";
import { useLoaded } from "../data/requests.ts";
import { Collapsible, Diff, Empty, Scroller } from "../ui/parts.tsx";

/** Each load reads the whole workspace, so loads are throttled rather than made for every event. */
const BETWEEN_LOADS_MS = 3000;

function whyHidden({ sensitive, binary }: FileChange): string {
  if (sensitive) return "This file may hold secrets, so it is not shown.";
  return binary ? "This file is binary." : "This file is too large to show. See it with fabro diff.";
}

async function pagesOf(runId: string, count: number): Promise<FilePage> {
  let all = await client.files(runId);
  for (let page = 1; page < count && all.meta.has_more; page++) {
    const { data, meta } = await client.files(runId, all.data.length);
    all = { data: [...all.data, ...data], meta };
  }
  return all;
}

/** `version` changes whenever the files may have. */
export function ChangedFiles({ runId, version }: { runId: string; version: number }): ReactNode {
  const [pages, setPages] = useState(1);
  const [sampled, setSampled] = useState(version);
  const latest = useRef(version);
  latest.current = version;
  useEffect(() => {
    const timer = setInterval(() => setSampled(latest.current), BETWEEN_LOADS_MS);
    return () => clearInterval(timer);
  }, []);
  const { value, error } = useLoaded(() => pagesOf(runId, pages), `${sampled} ${pages}`);

  return (
    <Scroller label="Changes" className="panel">
      {!value && <Empty isLoading={!error}>{error ?? "Reading the workspace"}</Empty>}
      {value?.data.length === 0 && <Empty>No file has changed.</Empty>}
      {value && value.data.length > 0 && (
        <p className="facts">
          {plural(value.meta.total_changed, "file")} · <span className="tone-green">+{value.meta.stats.additions}</span>{" "}
          <span className="tone-red">−{value.meta.stats.deletions}</span>
        </p>
      )}
      {value?.data.map((file) => (
        <Collapsible
          key={file.new_file.name}
          className="call"
          isOpen
          summary={
            <>
              <code>{file.new_file.name}</code> <span className="facts">{file.change_kind}</span>
            </>
          }
        >
          {() =>
            file.unified_patch === null ? (
              <p className="output">{whyHidden(file)}</p>
            ) : (
              <Diff lines={diffOfFile(file.unified_patch)} />
            )
          }
        </Collapsible>
      ))}
      {value?.meta.has_more && (
        <button type="button" className="more" onClick={() => setPages(pages + 1)}>
          Show more files
        </button>
      )}
    </Scroller>
  );
}
