import { messageOf } from "@fabro/protocol";
import { Component, type ReactNode } from "react";
import { Empty, Problem } from "./parts.tsx";

/** An error boundary, so that a component that throws or fails to load does not take down the page. */
export class Boundary extends Component<{ children: ReactNode }, { error?: string }> {
  override state: { error?: string } = {};

  static getDerivedStateFromError(error: unknown): { error: string } {
    return { error: messageOf(error) };
  }

  override render(): ReactNode {
    if (this.state.error === undefined) return this.props.children;
    return (
      <Empty>
        <Problem>This part of the page failed. What you typed is kept.</Problem>
        <p className="facts">{this.state.error}</p>
        <button type="button" onClick={() => location.reload()}>
          Reload the page
        </button>
      </Empty>
    );
  }
}
