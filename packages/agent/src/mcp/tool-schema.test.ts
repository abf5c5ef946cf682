import assert from "node:assert/strict";
import { test } from "node:test";
import { plainSchemaOf } from "./tool-schema.ts";

const TEXT = { type: "string" };

test("alternatives at the top become one object, which requires only what each of them does", () => {
  const form = (kind, name) => ({ properties: { kind: { const: kind }, [name]: TEXT }, required: ["kind", name] });
  assert.deepEqual(plainSchemaOf({ anyOf: [form("a", "id"), form("b", "url")] }), {
    type: "object",
    description: "Give one of: kind and id; kind and url.",
    properties: { kind: { anyOf: [{ const: "a" }, { const: "b" }] }, id: TEXT, url: TEXT },
    required: ["kind"],
  });
});

test("references are copied in, recursion ends, and a property may be named like a keyword", () => {
  const $defs = { Node: { type: "object", properties: { next: { $ref: "#/$defs/Node" } } } };
  const properties = {
    not: TEXT,
    same: { $ref: "#/properties/not" },
    tree: { $ref: "#/$defs/Node" },
    list: { type: "array" },
  };
  assert.deepEqual(plainSchemaOf({ type: "object", properties, $defs }).properties, {
    not: TEXT,
    same: TEXT,
    tree: { type: "object", properties: { next: { type: "object" } } },
    list: { type: "array", items: {} },
  });
});

test("a schema that cannot be adapted is refused with the reason", () => {
  assert.throws(() => plainSchemaOf({ properties: { a: { $ref: "other.json" } } }), /refers to other\.json/);
  assert.throws(() => plainSchemaOf(TEXT), /not an object/);
  const doubling = Array.from({ length: 40 }, (_, at) => ({ anyOf: Array(2).fill({ $ref: `#/$defs/${at + 1}` }) }));
  assert.throws(() => plainSchemaOf({ $ref: "#/$defs/0", $defs: [...doubling, TEXT] }), /too large/);
});
