import { codeOf, type Projects, type SubmitResult, shortId } from "@fabro/protocol";
import { type ReactNode, useState } from "react";
import { ulid } from "ulid";
import { client } from "../data/connection.ts";
import { isUncertain, useAction, useLoaded } from "../data/requests.ts";
import { stored, useValue } from "../data/stored.ts";
import { viewOf } from "../run/views.ts";
import { AttachButton, ImageChip, useAttaching } from "../steering/attachments.tsx";
import { forgetImages, isImage, keepImage, textOfFile } from "../steering/files.ts";
import { AmountInput } from "../ui/amount-input.tsx";
import { Failure } from "../ui/failure.tsx";
import { GuardedButton } from "../ui/input-guard.tsx";
import { navigate, useTitle } from "../ui/navigation.tsx";
import { Dialog, Empty, Problem } from "../ui/parts.tsx";
import { AgentFields, InputFields, VerifyField } from "./fields.tsx";
import { changeForm, EMPTY_FORM, form, requestOf } from "./form.ts";

/** The form is kept in localStorage, which has a few megabytes. */
const MAX_GOAL_FILE_BYTES = 2 ** 20;

type Trust = NonNullable<SubmitResult["trust"]>;

function TrustDialog({ trust, onTrust, onClose }: { trust: Trust; onTrust(): void; onClose(): void }): ReactNode {
  return (
    <Dialog title="Trust this repository?" onClose={onClose}>
      <p>Its files ask for the following. fabro will ask again if any of it changes.</p>
      <pre className="output">{trust.listing}</pre>
      <div className="bar end">
        <button type="button" onClick={onClose}>
          Do not start
        </button>
        <GuardedButton className="primary" onClick={onTrust}>
          Trust it and start
        </GuardedButton>
      </div>
    </Dialog>
  );
}

/** Resolves with what needs trust, if that kept the run from starting. */
async function submit(directory: string, trust: string | undefined): Promise<Trust | undefined> {
  const { lastTry, ...typed } = { ...form.get(), directory };
  const sent = lastTry ?? { id: ulid(), form: JSON.stringify(typed) };
  const body = { ...(await requestOf(typed)), id: sent.id, trust };
  changeForm({ lastTry: sent });
  const result = await client.request("submitRun", [], { body }).catch((error: unknown) => {
    if (!isUncertain(error)) changeForm({ lastTry: undefined });
    throw error;
  });
  changeForm({ lastTry: undefined });
  const [runId] = result.run_ids;
  if (runId === undefined) return result.trust;
  if (result.is_repeat && sent.form !== JSON.stringify(typed))
    throw new Error(
      `Your last try did start, as run ${shortId(runId)}, before you changed the form. Press Start again to start this one too.`,
    );
  form.set({ ...EMPTY_FORM, directory, verify: typed.verify, maxCost: typed.maxCost });
  forgetImages(typed.images).catch(() => {});
  stored<string[]>(`warnings ${runId}`, [], sessionStorage).set(result.warnings);
  if (result.run_ids.length > 1) viewOf(runId).set("Attempts");
  if (location.pathname === "/new") navigate(`/runs/${runId}`);
  return undefined;
}

function StartForm({ projects }: { projects: Projects["data"] }): ReactNode {
  const typed = useValue(form);
  const directory = typed.directory || (projects[0]?.directory ?? "");
  const loaded = useLoaded(
    async () => ({ directory, ...(await client.request("getProjectChoices", [], { query: { directory } })) }),
    directory,
  );
  const choices = loaded.value?.directory === directory ? loaded.value : undefined;
  const workflow = choices?.workflows.find(({ name }) => name === typed.workflow);
  const action = useAction(JSON.stringify({ ...typed, lastTry: undefined }));
  const [trust, setTrust] = useState<Trust>();
  const attaching = useAttaching(async (file) => {
    if (isImage(file)) {
      const image = await keepImage(file, form.get().images);
      changeForm({ images: [...form.get().images, image] });
    } else {
      const text = await textOfFile(file, MAX_GOAL_FILE_BYTES);
      changeForm({ goal: [form.get().goal, text].filter(Boolean).join("\n\n") });
    }
    return undefined;
  });
  const start = (digest?: string): void =>
    action.run(async () => {
      setTrust(undefined);
      await attaching.settled();
      setTrust(await submit(directory, digest));
    });

  return (
    <form
      className="form"
      {...attaching.target}
      onSubmit={(event) => {
        event.preventDefault();
        start();
      }}
    >
      <label>
        Repository
        <select
          value={directory}
          onChange={({ target }) => changeForm({ directory: target.value, workflow: "", inputs: {}, verify: "" })}
        >
          {[...new Set([...projects.map((project) => project.directory), directory])].map((path) => (
            <option key={path} value={path}>{`${path.split("/").at(-1)} (${path})`}</option>
          ))}
        </select>
      </label>
      <Failure error={loaded.error} directory={directory} onRetry={loaded.reload} />
      <label>
        What to run
        <select
          value={typed.workflow}
          onChange={({ target }) => changeForm({ directory, workflow: target.value, inputs: {} })}
        >
          <option value="">A task for one agent</option>
          {!choices && !loaded.error && <option disabled>Looking for workflows…</option>}
          {[...new Set([...(choices?.workflows.map(({ name }) => name) ?? []), typed.workflow])]
            .filter(Boolean)
            .map((name) => (
              <option key={name} value={name}>{`The workflow ${name}`}</option>
            ))}
        </select>
      </label>
      <Problem>{workflow?.error}</Problem>
      <label>
        {typed.workflow ? "Goal" : "Task"}
        <textarea
          className="goal"
          required={!typed.workflow}
          placeholder={typed.workflow ? workflow?.goal : "What should the agent do?"}
          value={typed.goal}
          onChange={({ target }) => changeForm({ directory, goal: target.value })}
          onKeyDown={({ key, ctrlKey, metaKey, currentTarget }) =>
            key === "Enter" && (ctrlKey || metaKey) && currentTarget.form?.requestSubmit()
          }
        />
      </label>
      <div className="bar wraps">
        <AttachButton attaching={attaching} />
        {typed.images.length === 0 ? (
          <span className="facts">Screenshots, mockups or text</span>
        ) : (
          <ul className="chips" aria-label="Images">
            {typed.images.map((image, index) => (
              <ImageChip
                key={image.key}
                image={image}
                onRemove={() => changeForm({ images: typed.images.toSpliced(index, 1) })}
              />
            ))}
          </ul>
        )}
      </div>
      <Problem>{attaching.problem}</Problem>
      {workflow && <InputFields typed={typed} workflow={workflow} />}
      {!typed.workflow && <VerifyField typed={typed} suggestion={choices?.test_command} />}
      <AgentFields typed={typed} known={choices?.agents} />
      <label htmlFor="cost-cap">
        {typed.agents.length > 1 ? "Cost cap for all attempts, in dollars" : "Cost cap, in dollars"}
        <AmountInput
          id="cost-cap"
          placeholder="As in your settings"
          value={typed.maxCost}
          onChange={({ target }) => changeForm({ maxCost: target.value })}
        />
      </label>
      <Failure error={action.error} />
      <div className="bar">
        <button type="submit" className="primary" disabled={codeOf(loaded.error) === "no_environment"}>
          {action.isBusy ? "Starting…" : typed.agents.length > 1 ? `Start ${typed.agents.length} attempts` : "Start"}
        </button>
      </div>
      {trust && <TrustDialog trust={trust} onTrust={() => start(trust.digest)} onClose={() => setTrust(undefined)} />}
    </form>
  );
}

export function StartPage(): ReactNode {
  useTitle("New run");
  const { value, error } = useLoaded(() => client.request("listProjects"), "");
  return (
    <main className="start">
      <h1>New run</h1>
      <Failure error={error} />
      {value?.data.length === 0 && (
        <Empty>
          <p>fabro knows of no git repository yet. Run this in one, and it appears here.</p>
          <code>fabro web</code>
        </Empty>
      )}
      {value && value.data.length > 0 && <StartForm projects={value.data} />}
    </main>
  );
}
