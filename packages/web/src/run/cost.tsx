import { formatTokens, formatUsd, microsOf, OTHER_ROWS, type RunState, type Spending } from "@fabro/protocol";
import type { ReactNode } from "react";
import { Empty, Scroller, useMore } from "../ui/parts.tsx";

function Line({ name, spending }: { name: string; spending: Spending }): ReactNode {
  const { input_tokens, cache_read_tokens, cache_write_tokens, output_tokens, reasoning_tokens } = spending.tokens;
  return (
    <tr>
      <th scope="row">{name}</th>
      <td>{formatTokens(input_tokens)}</td>
      <td>{formatTokens(cache_read_tokens + cache_write_tokens)}</td>
      <td>{formatTokens(output_tokens + reasoning_tokens)}</td>
      <td>{formatUsd(microsOf(spending), spending.tokens.estimated)}</td>
    </tr>
  );
}

function Table({ what, parts, total }: { what: string; parts: Map<string, Spending>; total: Spending }): ReactNode {
  const [count, more] = useMore(parts.size, 100, "more");
  return (
    <>
      <table className="cost">
        <caption>By {what.toLowerCase()}</caption>
        <thead>
          <tr>
            {[what, "Input", "Cached", "Output", "Cost"].map((title) => (
              <th key={title} scope="col">
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {[...parts].slice(0, count).map(([name, spending]) => (
            <Line key={name} name={name} spending={spending} />
          ))}
        </tbody>
        <tfoot>
          <Line name="Total" spending={total} />
        </tfoot>
      </table>
      {more}
    </>
  );
}

export function Cost({ state: { billing } }: { state: RunState }): ReactNode {
  const { total, byStage, byModel, caps } = billing;
  const names: Record<string, string | undefined> = OTHER_ROWS;
  return (
    <Scroller label="Cost" className="panel">
      {byModel.size === 0 ? (
        <Empty>No model has replied, so nothing is spent.</Empty>
      ) : (
        <>
          <Table
            what="Stage"
            parts={new Map([...byStage].map(([id, spending]) => [names[id] ?? id, spending]))}
            total={total}
          />
          <Table what="Model" parts={byModel} total={total} />
        </>
      )}
      {total.tokens.estimated && <p className="facts">A cost marked ~ includes an estimate.</p>}
      {caps.max_cost_usd !== undefined && <p className="facts">Cost cap: {formatUsd(caps.max_cost_usd * 1e6)}.</p>}
    </Scroller>
  );
}
