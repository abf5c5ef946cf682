import assert from "node:assert/strict";
import { assertAccessible, button, inBrowser, partsOf, shows, tabTo } from "../support/browser.ts";
import { startGitHub } from "../support/github.ts";
import { commitAsUser, DESCRIPTION, finishTask, respondWith } from "../support/landing.ts";

const files = { "a.txt": "old\n" };

async function openLand(page, run) {
  await page.goto(`/runs/${run.id}`);
  await button(page, "Land").click();
  return page.getByRole("group", { name: "Land" });
}

inBrowser(
  "a run is applied, taken back, updated past a conflict, archived and deleted",
  async (world, page) => {
    const run = await finishTask(world, "echo agent > a.txt");
    world.write("notes.txt", "mine\n");
    const land = await openLand(page, run);
    await button(land, "Delete").click();
    await button(page, "Delete the run").click();
    await button(page, "Delete its work too").waitFor();
    assert.doesNotMatch(await page.getByRole("alert").innerText(), /--force|fabro apply/);
    await assertAccessible(page, "delete");
    await button(page, "Keep it").click();

    await button(land, "Apply").click();
    await shows(land, "Applied 1 file: a.txt");
    assert.equal(world.read("a.txt"), "agent\n");
    world.write("a.txt", "edited\n");
    await button(land, "Undo the last apply").click();
    await shows(land, "You have changed these files since the apply");
    assert.equal(await button(land, "Apply with conflict markers").count(), 0);
    world.write("a.txt", "agent\n");
    await button(land, "Undo the last apply").click();
    await shows(land, "Put back 1 file");
    await commitAsUser(world, "echo user > a.txt");
    await button(land, "Apply").click();
    await button(land, "Apply with conflict markers").waitFor();
    assert.match(
      await land.getByRole("alert").innerText(),
      /a\.txt\n.*“Update the run”\n.*“Apply with conflict markers”$/,
    );
    assert.equal(world.read("a.txt"), "user\n");
    await assertAccessible(page, "land");

    respondWith(world, () => ["echo both > a.txt"]);
    await button(land, "Update the run").click();
    await page.waitForURL((url) => !url.pathname.endsWith(run.id));
    await shows(page.locator(".run-header"), "succeeded");
    await button(page, "Land").click();
    await button(land, "Apply and commit").click();
    await shows(land, "Committed to your branch");
    assert.deepEqual([world.git("show", "HEAD:a.txt"), world.git("status", "--short")], ["both", "?? notes.txt"]);

    await button(land, "Archive").click();
    await shows(page.locator(".run-header"), "archived");
    await button(land, "Unarchive").click();
    await shows(page.locator(".run-header"), "succeeded");
    await button(land, "Delete").click();
    await button(page, "Delete the run").click();
    await page.waitForURL("/");
    assert.deepEqual(
      (await world.json(["ps", "-a"])).map(({ run_id }) => run_id),
      [run.id],
    );
  },
  { files },
);

inBrowser(
  "attempts are started from the form, compared side by side, and picked",
  async (world, page) => {
    respondWith(world, (_, { model }) =>
      /haiku/.test(model) ? ["seq 3 > a.txt", "I counted."] : ["echo b > b.txt", "I added a file."],
    );
    await page.goto("/new");
    await page.getByRole("textbox", { name: "Task" }).fill("improve it");
    await page.getByLabel("Verify command").fill("true");
    await button(page, "Add an attempt").click();
    await page.getByLabel("Model or agent of attempt 2").fill("haiku");
    await button(page, "Start 2 attempts").click();
    const [first, second] = [1, 2].map((number) => page.getByRole("region", { name: `Attempt ${number}` }));
    for (const text of ["verified", "I added a file.", "b.txt"]) await shows(first, text);
    for (const text of ["verified", "I counted.", "+3 −1"]) await shows(second, text);
    assert.equal((await first.boundingBox()).y, (await second.boundingBox()).y);
    await assertAccessible(page, "attempts");
    await button(second, "Pick this one").click();
    await shows(second, "Applied 1 file: a.txt");
    await shows(first, "archived");
    assert.deepEqual([world.read("a.txt"), world.exists("b.txt")], ["1\n2\n3\n", false]);
  },
  { files },
);

inBrowser(
  "with the keyboard alone: from an idea, through a review and a continuation, to a pull request",
  async (world, page) => {
    const github = await startGitHub(world);
    await world.ok(["web"]);
    respondWith(world, (told) => [/shout/.test(told) ? "echo NEW > a.txt" : "echo new > a.txt"]);
    const { keyboard } = page;
    const press = async (role, name) => {
      await tabTo(page, role, name);
      await keyboard.press("Enter");
    };
    await press("link", "New run");
    await tabTo(page, "textbox", "Task");
    await keyboard.type("renew a.txt");
    await press("button", "Start");
    await shows(page.locator(".run-header"), "succeeded");
    const firstPage = page.url();
    await press("button", "Changes");
    await press("button", "Comment on a.txt");
    await page.getByRole("form", { name: "Comment" }).waitFor();
    await keyboard.type("shout it");
    await keyboard.press("Enter");
    await press("button", "Continue");
    await shows(partsOf(page).transcript, "a.txt:1: shout it");
    await shows(page.locator(".run-header"), "succeeded");
    await press("button", "Land");
    await press("button", "Open the pull request");
    await page.getByRole("link", { name: "Pull request #1" }).waitFor();
    assert.deepEqual([github.pulls[0].title, github.git("show", `${github.head()}:a.txt`)], [DESCRIPTION.title, "NEW"]);
    await assertAccessible(page, "pull-request");

    const secondPage = page.url();
    await page.getByRole("link", { name: /^from / }).click();
    await page.waitForURL(firstPage);
    await page.getByRole("link", { name: /continues this one/ }).click();
    await page.waitForURL(secondPage);
  },
  { files },
);
