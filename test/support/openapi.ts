import assert from "node:assert/strict";
import { createRequire } from "node:module";
import { openApiDocument } from "@fabro/protocol/api";

let checker = null;

function createChecker() {
  const document = JSON.parse(JSON.stringify(openApiDocument()));
  const Ajv = createRequire(import.meta.url)("ajv/dist/2020").default;
  const ajv = new Ajv({ strict: false, validateFormats: false, validateSchema: false, inlineRefs: false }).addSchema(
    document,
    "api",
  );
  const templates = Object.keys(document.paths).map((template) => ({
    template,
    pattern: new RegExp(`^${template.replace("{path}", ".+").replace(/\{\w+\}/g, "[^/]+")}$`),
  }));
  return { document, ajv, templates };
}

/** Fails unless the document allows this response. For a stream, `body` is the data of one event. Gives the operation's id. */
export function assertDocumented(method, path, status, contentType, body) {
  checker ??= createChecker();
  const { document, ajv, templates } = checker;
  const verb = method.toLowerCase();
  const { template } =
    templates.find(({ template, pattern }) => pattern.test(path.split("?")[0]) && document.paths[template][verb]) ?? {};
  const what = `${method} ${path} gave ${status} ${contentType}`;
  if (!template) return assert.equal(body.errors?.[0].code, "route_not_found", `${what}, and is not in the document`);
  const { responses, operationId } = document.paths[template][verb];
  assert.ok(responses[status], `${what}, which the document does not list: ${JSON.stringify(body)}`);
  const [mediaType] = (contentType ?? "").split(";");
  if (!responses[status].content) assert.equal(body, "", what);
  else {
    assert.ok(responses[status].content[mediaType], what);
    const pointer = ["paths", template, verb, "responses", status, "content", mediaType, "schema"];
    const validate = ajv.getSchema(
      `api#/${pointer.map((part) => encodeURIComponent(String(part).replaceAll("/", "~1"))).join("/")}`,
    );
    assert.ok(
      validate(body),
      `${what}: ${ajv.errorsText(validate.errors?.slice(0, 4))} in ${JSON.stringify(body).slice(0, 500)}`,
    );
  }
  return operationId;
}
