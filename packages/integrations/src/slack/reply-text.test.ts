import assert from "node:assert/strict";
import { test } from "node:test";
import { ULID_PATTERN } from "@fabro/protocol";
import { idFor, parseReply } from "./reply-text.ts";

test("a prefix counts however a phone or Slack's editor wrote it", () => {
  for (const written of [
    "stop: now",
    "Stop:now",
    " STOP : now",
    "*stop:* now",
    "_stop_: now",
    "`stop:` now",
    "<@UBOT> stop:\nnow",
  ])
    assert.deepEqual(parseReply(written, "UBOT"), { prefix: "stop", text: "now" }, written);
  for (const written of ["stop that", "don't stop: go", "undo::apply is broken", "stopping: no"])
    assert.deepEqual(parseReply(written), { prefix: undefined, text: written });
  assert.deepEqual(parseReply("later:*.ts too"), { prefix: "later", text: "*.ts too" });
});

test("Slack's markup becomes what was typed", () => {
  const written =
    "<http://setup.py|setup.py> <https://a.example/?b&amp;c> <https://a.example|the docs> <#C1|dev> <@U1> <mailto:a@b.example|a@b.example> &amp;lt; &lt;b&gt;";
  assert.equal(
    parseReply(written).text,
    "setup.py https://a.example/?b&c the docs (https://a.example) #dev @U1 a@b.example &lt; <b>",
  );
});

test("messages of one millisecond, or of two channels, have different ids", () => {
  const ids = [idFor("C1", "1700000000.000001"), idFor("C1", "1700000000.000002"), idFor("C2", "1700000000.000001")];
  assert.ok(new Set(ids).size === 3 && ids.every((id) => ULID_PATTERN.test(id)));
});
