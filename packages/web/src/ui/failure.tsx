// Errors as a person in a browser needs them: what went wrong, and what to do next.
import { ConnectionLost } from "@fabro/client";
import { codeOf, messageOf } from "@fabro/protocol";
import type { ReactNode } from "react";
import { client } from "../data/connection.ts";
import { useAction, useLoaded } from "../data/requests.ts";
import { GuardedButton } from "./input-guard.tsx";
import { Collapsible, Problem } from "./parts.tsx";

/** These replace a message that is written for a terminal. */
const IN_OUR_WORDS: Record<string, string | undefined> = {
  supervisor_unreachable: "fabro cannot be reached. Check your connection, or run fabro web on its machine.",
  unauthorized: "You are signed out. Sign in, and try again.",
  use_answer_endpoint:
    "The run was waiting for an answer, and a steer is never taken as one. Answer first, or pick a later stage.",
  run_not_steerable: "The run ended before this reached it.",
  route_not_found: "fabro was upgraded since this page was opened. Reload it.",
};

/** These go before a message that is another program's. */
const BEFORE_DETAILS: Record<string, string | undefined> = {
  git_failed:
    "Git could not do this. Check that the repository is where it was, and that no other git command is at work in it. Then try again.",
  internal_error: "Something went wrong in fabro. Try again. If it goes on, see server.log in fabro's home.",
  journal_unavailable: "fabro cannot write to its disk. Free some space there, and try again.",
  journal_damaged: "The run's journal is damaged. Run fabro doctor to see what can be done.",
};

/** Another repository's environment may hold other keys, so it is used only if the user picks it. */
function OtherEnvironments({ directory, onCopied }: { directory: string; onCopied(): void }): ReactNode {
  const { value } = useLoaded(() => client.request("listProjects"), directory);
  const action = useAction();
  const copy = (from: string): void =>
    action.run(() => client.request("copyEnvironment", [], { body: { directory, from } }).then(onCopied));
  if (!value?.environments.length) return null;
  return (
    <div className="other-environments">
      <p className="facts">Or let it have the keys and variables that fabro web was given elsewhere:</p>
      {value.environments.map((from) => (
        <GuardedButton key={from} onClick={() => copy(from)}>
          Use those of {from}
        </GuardedButton>
      ))}
      <Failure error={action.error} />
    </div>
  );
}

interface Props {
  error: unknown;
  /** Where the request needed an environment. With `onRetry`, another directory's is offered if there is none. */
  directory?: string;
  onRetry?(): void;
}

export function Failure({ error, directory, onRetry }: Props): ReactNode {
  if (!error) return null;
  const code = error instanceof ConnectionLost ? "supervisor_unreachable" : (codeOf(error) ?? "");
  // A field's name, as in "text: ...", is the API's.
  const message =
    code === "invalid_request" ? messageOf(error).replace(/^[a-z_]+(?:\.\w+)*: (?=[A-Z])/, "") : messageOf(error);
  return (
    <div className="failure">
      <Problem>{IN_OUR_WORDS[code] ?? BEFORE_DETAILS[code] ?? message}</Problem>
      {BEFORE_DETAILS[code] && (
        <Collapsible className="thinking" summary="Details">
          {() => <p className="verbatim">{message}</p>}
        </Collapsible>
      )}
      {code === "no_environment" && directory && onRetry && (
        <OtherEnvironments directory={directory} onCopied={onRetry} />
      )}
    </div>
  );
}
