import assert from "node:assert/strict";
import { test } from "node:test";
import { Transcript } from "./transcript.ts";

const OUTPUT = "one\ntwo\n3 tests failed\n";
const WHOLE = ["one", "two", "3 tests failed"];

for (const [name, deltas, expected] of [
  ["all of it", ["one\ntw", "o\n3 tests failed\n"], WHOLE],
  ["none of it", [], WHOLE],
  ["only its start", ["one\ntw"], ["one", "tw", "[output skipped]", ...WHOLE]],
])
  test(`a command's last line is printed once when live events brought ${name}`, (t) => {
    const write = t.mock.method(process.stderr, "write", () => true);
    const transcript = new Transcript({}, false);
    const show = (event) => transcript.show({ stage_id: "check@1", ...event }, { steers: {}, stages: new Map() });
    for (const delta of deltas) show({ event: "command.output.delta", properties: { stream: "stdout", delta } });
    show({ seq: 1, event: "command.completed", properties: { output: OUTPUT, termination: "exited", exit_code: 0 } });
    const printed = write.mock.calls.map(({ arguments: [text] }) => text).join("");
    assert.deepEqual(printed.match(/(?<=│ ).*/g), expected);
  });
