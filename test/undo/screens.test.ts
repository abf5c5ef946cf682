import assert from "node:assert/strict";
import { assertAccessible, inBrowser } from "../support/browser.ts";
import { inTerminal, onScreen } from "../support/terminal.ts";
import { startAgent } from "../support/undo.ts";

for (const command of [["attach", "last"], ["top"]]) {
  onScreen(
    `in ${command[0]}, Ctrl-G lists the steps with their diffs, and choosing one undoes and opens the composer`,
    async (world) => {
      const agent = await startAgent(world);
      for (const name of ["first", "second", "third"]) await agent.shell(`printf '%s-line\\n' ${name} > ${name}.txt`);
      await agent.snapshotted();
      agent.write("third.txt", "mine\n");
      const terminal = inTerminal(world, command, { size: [80, 24] });
      await terminal.shows(/\^G undo/);
      terminal.press("C-g");
      await terminal.shows(/❯ +3 +work@1, 1 file.*third\.txt \(new file\)\n\+ third-line/s);
      terminal.press("Up");
      await terminal.shows(/❯ +2 .*\+ second-line/s);
      terminal.press("Enter");
      await terminal.shows(/in: third\.txt.*press !/s);
      terminal.type("!");
      await terminal.shows(/Type a correction.*Undid steps 2 and 3, and the changes to 2 files/s);
      assert.deepEqual(["first.txt", "second.txt"].map(agent.exists), [true, false]);
      terminal.type("do it this way");
      await terminal.shows(/> do it this way/);
      // A second Enter straight after the first counts as a held key.
      await terminal.until(() => {
        terminal.press("Enter");
        return agent.run.named("run.steer").length > 0;
      }, "sent the steer");
      assert.deepEqual((await agent.next()).steers, ["do it this way"]);
    },
  );
}

inBrowser("in the browser, each step can be undone from, also once the run has ended", async (world, page) => {
  const agent = await startAgent(world);
  for (const name of ["first", "second"]) await agent.shell(`printf '%s-line\\n' ${name} > ${name}.txt`);
  await page.goto(`/runs/${agent.run.id}`);
  const dialog = page.getByRole("dialog");
  const undoFrom = async (step) => {
    await page.getByRole("button", { name: `Undo from here, step ${step}` }).click();
    await dialog.getByText(`What step ${step} changed`).click();
  };
  await undoFrom(2);
  await dialog.getByText("+ second-line").waitFor();
  await assertAccessible(page);
  await dialog.getByRole("textbox").fill("another way");
  await dialog.getByRole("button", { name: "Undo", exact: true }).click();
  assert.deepEqual([(await agent.next()).steers, agent.exists("second.txt")], [["another way"], false]);
  await page.getByText("Step 2, undone").waitFor();

  await agent.finish();
  await undoFrom(1);
  await dialog.getByText("This run keeps its files").waitFor();
  await dialog.getByRole("textbox").fill("from the start");
  await dialog.getByRole("button", { name: "Undo", exact: true }).click();
  assert.deepEqual((await agent.next()).steers, ["another way", "from the start"]);
  await page.waitForURL((url) => !url.pathname.includes(agent.run.id));
});
