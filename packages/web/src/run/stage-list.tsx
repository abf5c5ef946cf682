import { stageMarkAndText, timeOf } from "@fabro/format";
import type { RunState, StageState } from "@fabro/protocol";
import { type ReactNode, useEffect, useRef } from "react";
import type { RunFeed } from "../data/run-feed.ts";
import { centre, Ticking, useMore } from "../ui/parts.tsx";

interface Props {
  feed: RunFeed;
  state: RunState;
  stages: StageState[];
  selected: string;
  isFollowing: boolean;
  /** Undefined means follow the running stage. */
  onPick(stageId: string | undefined): void;
}

export function StageList({ feed, state, stages, selected, isFollowing, onPick }: Props): ReactNode {
  const [count, more] = useMore(stages.length, 100, "earlier");
  const list = useRef<HTMLElement>(null);
  useEffect(() => {
    if (selected) centre(list.current, '[aria-current="true"]');
  }, [selected]);
  const item = (stage: StageState): ReactNode => {
    const status = (): ReturnType<typeof stageMarkAndText> =>
      stageMarkAndText(stage, state, feed.activity.get(stage.id));
    const facts = (): string => `${status().words} · ${timeOf(stage, state)}`;
    const [symbol, tone] = status().mark;
    return (
      <li key={stage.id}>
        <button type="button" aria-current={stage.id === selected} onClick={() => onPick(stage.id)}>
          <span aria-hidden="true" className={`mark tone-${tone}`}>
            {symbol}
          </span>
          <span className="name">{stage.id}</span>
          <span className="facts">{state.activeStages.has(stage) ? <Ticking text={facts} /> : facts()}</span>
        </button>
      </li>
    );
  };
  return (
    <nav className="stages" aria-label="Stages" ref={list}>
      <ul>
        <li>
          <button type="button" aria-current={selected === ""} onClick={() => onPick("")}>
            <span aria-hidden="true" className="mark tone-dim">
              ≡
            </span>
            <span className="name">Run notices</span>
          </button>
        </li>
        {more && <li>{more}</li>}
        {stages.slice(-count).map(item)}
        {!isFollowing && state.activeStages.size > 0 && (
          <li>
            <button type="button" className="more" onClick={() => onPick(undefined)}>
              Follow the run
            </button>
          </li>
        )}
      </ul>
    </nav>
  );
}
