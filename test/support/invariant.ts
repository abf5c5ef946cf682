import assert from "node:assert/strict";

/** What must hold of the journal of any run that has ended. It is written apart from the product's own folds. */
export function assertInvariant(events) {
  assert.deepEqual(
    events.map(({ seq }) => seq),
    events.map((_, index) => index + 1),
    "seq has no gaps",
  );
  assert.match(
    events.at(-1).event,
    /^run\.(completed|failed|archived|unarchived|superseded_by|described)$/,
    "nothing follows the end",
  );

  const named = (name) => events.filter(({ event }) => event === name);
  const accepted = named("run.steer").map(({ properties }) => properties.steer_id);
  assert.equal(new Set(accepted).size, accepted.length, "no steer is accepted twice");
  const injections = named("agent.steering.injected");
  const drops = named("agent.steer.dropped");
  for (const id of accepted) {
    const stages = injections.filter(({ properties }) => properties.steer_id === id);
    const dropped = drops.filter(({ properties }) => properties.steer_ids.includes(id));
    assert.ok(stages.length + dropped.length > 0, `steer ${id} was injected or dropped`);
    assert.equal(new Set(stages.map(({ stage_id }) => stage_id)).size, stages.length, `no stage had ${id} twice`);
    assert.ok(dropped.length <= 1, `steer ${id} is dropped once at most`);
    assert.ok(
      stages.every(({ seq }) => seq < (dropped[0]?.seq ?? Number.POSITIVE_INFINITY)),
      `${id} is not injected after its drop`,
    );
  }
  for (const { properties } of injections)
    assert.ok(accepted.includes(properties.steer_id), "only accepted steers are injected");
}
