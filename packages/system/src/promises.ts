/** Like `Promise.all`, but a failure is reported only once nothing is running any more. */
export async function waitForAll<const Tasks extends readonly unknown[]>(
  tasks: Tasks,
): Promise<{ -readonly [At in keyof Tasks]: Awaited<Tasks[At]> }> {
  await Promise.allSettled(tasks);
  return Promise.all(tasks);
}
