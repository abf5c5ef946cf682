import { MAX_ATTEMPTS, type ProjectChoices } from "@fabro/protocol";
import { type ReactNode, useId } from "react";
import { changeForm, type Form } from "./form.ts";

export function InputFields({
  typed,
  workflow,
}: {
  typed: Form;
  workflow: ProjectChoices["workflows"][number];
}): ReactNode {
  return (
    <fieldset>
      <legend>Inputs</legend>
      {workflow.inputs.map(({ name, default: usual }) => (
        <label key={name}>
          {name}
          <input
            required={usual === null}
            placeholder={usual ?? ""}
            value={typed.inputs[name] ?? ""}
            onChange={({ target }) => changeForm({ inputs: { ...typed.inputs, [name]: target.value } })}
          />
        </label>
      ))}
      <label>
        Other inputs
        <textarea
          rows={1}
          placeholder="NAME=VALUE, one a line"
          value={typed.otherInputs}
          onChange={({ target }) => changeForm({ otherInputs: target.value })}
        />
      </label>
    </fieldset>
  );
}

export function VerifyField({ typed, suggestion }: { typed: Form; suggestion: string | null | undefined }): ReactNode {
  return (
    <div className="bar bottom">
      <label>
        Verify command
        <input
          placeholder="None"
          autoCapitalize="off"
          spellCheck={false}
          value={typed.verify}
          onChange={({ target }) => changeForm({ verify: target.value })}
        />
      </label>
      {suggestion && typed.verify === "" && (
        <button type="button" onClick={() => changeForm({ verify: suggestion })}>
          Use {suggestion}
        </button>
      )}
    </div>
  );
}

export function AgentFields({ typed: { agents }, known = [] }: { typed: Form; known?: readonly string[] }): ReactNode {
  const list = useId();
  return (
    <>
      <datalist id={list}>
        {known.map((agent) => (
          <option key={agent} value={agent} />
        ))}
      </datalist>
      {agents.map((agent, index) => (
        <div key={index} className="bar bottom">
          <label>
            {agents.length > 1 ? `Model or agent of attempt ${index + 1}` : "Model or agent"}
            <input
              list={list}
              placeholder="Default"
              autoCapitalize="off"
              spellCheck={false}
              value={agent}
              onChange={({ target }) => changeForm({ agents: agents.with(index, target.value) })}
            />
          </label>
          {agents.length > 1 && (
            <button
              type="button"
              aria-label={`Remove attempt ${index + 1}`}
              onClick={() => changeForm({ agents: agents.toSpliced(index, 1) })}
            >
              ×
            </button>
          )}
        </div>
      ))}
      {agents.length < MAX_ATTEMPTS && (
        <button
          type="button"
          className="quiet"
          onClick={() => changeForm({ agents: [...agents, agents.at(-1) ?? ""] })}
        >
          Add an attempt
        </button>
      )}
    </>
  );
}
