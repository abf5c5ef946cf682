import assert from "node:assert/strict";
import { test } from "node:test";
import { credentialNames, Redactor } from "./secrets.ts";

test("credentials are known by name, in any case", () => {
  const env = { GH_TOKEN: "", db_password: "", AWS_SECRET_ACCESS_KEY: "", TOKENIZERS_PARALLELISM: "", PATH: "" };
  assert.deepEqual(credentialNames(env), ["AWS_SECRET_ACCESS_KEY", "GH_TOKEN", "db_password"]);
});

test("a secret is redacted wherever a stream cuts it, and a look-alike is not", () => {
  const text = "a sk-sk-12345678 b sk-1234 9f8e7d6c5b4a39281706";
  for (let cut = 0; cut <= text.length; cut++) {
    const stream = new Redactor({ X_API_KEY: "sk-12345678" }).stream();
    const shown = stream.push(text.slice(0, cut)) + stream.push(text.slice(cut)) + stream.flush();
    assert.equal(shown, "a sk-REDACTED b sk-1234 9f8e7d6c5b4a39281706");
  }
});

test("with leeway, an innocent ending shows at once, and no more than the leeway of a secret ever does", () => {
  const redactor = new Redactor({ X_API_KEY: "sk-12345678" });
  assert.equal(redactor.stream(4).push("the tests"), "the tests");
  const stream = redactor.stream(4);
  assert.equal([..."asks sk-12345678 sk-12x"].map(stream.push).join("") + stream.flush(), "asks sk-1REDACTED sk-12x");
});
