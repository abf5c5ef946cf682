// The part of the table of routes that starts runs for a client which has no environment, such as a browser.
export const PROJECT_ROUTES = {
  listProjects: {
    at: "GET /api/v1/projects",
    summary: "The directories that a run can be started in",
    json: "Projects",
  },
  getProjectChoices: {
    at: "GET /api/v1/projects/choices",
    summary: "A project's workflows, models and test command",
    query: "ProjectQuery",
    json: "ProjectChoices",
    errors: ["no_environment", "command_failed"],
  },
  copyEnvironment: {
    at: "POST /api/v1/projects/environment",
    summary: "Use the environment that is kept for one directory in another too",
    body: "CopyEnvironmentRequest",
    status: 204,
    errors: ["no_environment", "person_needed"],
  },
  submitRun: {
    at: "POST /api/v1/projects/runs",
    summary: "Start a task or a workflow, as the CLI would. An existing id returns its runs",
    body: "SubmitRequest",
    json: "SubmitResult",
    errors: ["no_environment", "person_needed", "command_failed", "images_not_supported"],
  },
} as const;
