import { type Environment, type Graph, Redactor, type RunSpec } from "@fabro/protocol";
import { envFilesAbove, secretsInFiles } from "@fabro/system";

/** For user input to a run. Covers the .env files at and above the source directory; the worker finds the rest. */
export function redactorFor(
  { source_directory, repository_root }: Pick<RunSpec, "source_directory" | "repository_root">,
  env: Environment,
): Redactor {
  const redactor = new Redactor(env);
  redactor.add(secretsInFiles(envFilesAbove(source_directory, repository_root)));
  return redactor;
}

/** Only prose is redacted. A password that happens to be a node's name, or part of a script, must not break the run. */
export function redactSpec(spec: RunSpec, redactor: Redactor): RunSpec {
  const prose = (graph: Graph): Graph => ({
    ...graph,
    attrs: { ...graph.attrs, goal: redactor.value(graph.attrs.goal) },
    written: redactor.value(graph.written),
    nodes: graph.nodes.map((node) => ({
      ...node,
      attrs: { ...node.attrs, prompt: redactor.value(node.attrs.prompt) },
      child: node.child && prose(node.child),
    })),
  });
  return {
    ...spec,
    goal: redactor.text(spec.goal),
    graph: prose(spec.graph),
    settings: { ...spec.settings, inputs: redactor.value(spec.settings.inputs) },
    workflow_source: redactor.text(spec.workflow_source),
  };
}
