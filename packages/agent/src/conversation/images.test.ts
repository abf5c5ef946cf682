import assert from "node:assert/strict";
import { test } from "node:test";
import { imagesIn } from "@fabro/models/client";
import { MAX_IMAGE_BYTES } from "@fabro/protocol";
import fc from "fast-check";
import { imagesToShow } from "./images.ts";
import { compacted } from "./summary-turn.ts";

const image = (name, bytes = 1000) => ({ id: name, name, width: 1, height: 1, bytes });
const steer = (...images) => ({ role: "user", kind: "steer", text: "[Operator steering]: see", images });
const call = (...images) => ({
  role: "assistant",
  parts: [{ type: "tool_call", id: "c", name: "read_file" }],
  results: new Map([["c", { output: "", images }]]),
});
const namesShown = (turns) => [...imagesToShow(turns)].map(({ name }) => name);

test("a request has the newest steer's images or the newest tool image, and never more than a provider takes", () => {
  const images = fc.array(fc.integer({ min: 1, max: MAX_IMAGE_BYTES }), { maxLength: 8 });
  const turn = fc.tuple(fc.constantFrom(steer, call), images);
  const property = fc.property(fc.array(turn, { minLength: 1, maxLength: 30, size: "max" }), (drawn) => {
    const turns = drawn.map(([make, sizes]) => make(...sizes.map((bytes) => image("a", bytes))));
    const shown = imagesToShow(turns);
    assert.ok(shown.size <= 20 && ([...shown].reduce((sum, { bytes }) => sum + bytes, 0) * 4) / 3 < 15e6);
    assert.ok(
      imagesIn(turns.at(-1))
        .slice(turns.at(-1).role === "user" ? 0 : -1)
        .every((each) => shown.has(each)),
    );
  });
  fc.assert(property, { seed: 19 });
});

test("the operator's image outlasts a hundred screenshots, which leave ten or so at a time", () => {
  const turns = [steer(image("mockup"))];
  let removals = 0;
  for (let round = 0; round < 100; round++) {
    const before = namesShown(turns);
    turns.push(call(image(`shot ${round}`)));
    if (before.some((name) => !namesShown(turns).includes(name))) removals++;
  }
  assert.deepEqual([namesShown(turns)[0], removals], ["mockup", 8]);
  turns.push(call(...Array.from({ length: 30 }, (_, at) => image(`icon ${at}`))));
  assert.equal(namesShown(turns)[0], "mockup");
});

test("compactions keep the operator's images, and drop the tools'", () => {
  const summary = { summary: "Worked.", preserved_turn_count: 1 };
  const filesWritten = new Set();
  const once = compacted({ turns: [steer(image("a")), call(image("b")), call()], filesWritten }, summary);
  const twice = compacted({ ...once, turns: [...once.turns, steer(image("c")), call()], filesWritten }, summary);
  assert.deepEqual(namesShown(twice.turns), ["a", "c"]);
});
