import assert from "node:assert/strict";
import { assertAccessible, button, inBrowser, openView, partsOf, shows, tabTo } from "../support/browser.ts";
import { startGitHub } from "../support/github.ts";
import { commitAsUser, DESCRIPTION, finishTask, respondWith } from "../support/landing.ts";

const files = { "a.txt": "old\n" };

inBrowser(
  "a run is applied, taken back, updated past a conflict, archived and deleted",
  async (world, page) => {
    const run = await finishTask(world, "echo agent > a.txt");
    world.write("notes.txt", "mine\n");
    const land = await openView(page, run, "Land");
    await button(land, "Delete").click();
    await button(page, "Delete the run").click();
    await button(page, "Delete its work too").waitFor();
    assert.doesNotMatch(await page.getByRole("alert").innerText(), /--force|fabro apply/);
    await assertAccessible(page, "delete");
    await button(page, "Keep it").click();

    await button(land, "Apply").click();
    await shows(land, "Applied 1 file: a.txt");
    assert.equal(world.read("a.txt"), "agent\n");
    await page.reload();
    await shows(land, "You have applied this run.");
    world.write("a.txt", "edited\n");
    await button(land, "Undo the last apply").click();
    await shows(land, "You have changed these files since the apply");
    assert.equal(await button(land, "Apply with conflict markers").count(), 0);
    world.write("a.txt", "agent\n");
    await button(land, "Undo the last apply").click();
    await shows(land, "Put back 1 file");
    await button(land, "Undo the last apply").waitFor({ state: "detached" });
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
    await shows(land, `Committed to ${world.git("branch", "--show-current")} as`);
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

inBrowser(
  "Publish anyway covers only the refusal that was shown, and says what went out and what did not",
  async (world, page) => {
    const github = await startGitHub(world);
    await world.ok(["web"]);
    world.write(".env", "DB_PASSWORD=correct-horse-battery\n");
    world.write("diary.txt", "private\n");
    const run = await finishTask(world, "echo new > a.txt; cp .env key.txt");
    const land = await openView(page, run, "Land");
    await button(land, "Open the pull request").click();
    await shows(land, /secret in key\.txt.*“Publish anyway”/);

    respondWith(world, () => ["echo more >> diary.txt"]);
    await world.ok(["continue", run.id, "write the diary"]);
    await button(land, "Publish anyway").click();
    await shows(land, /had not committed: diary\.txt.*secret in key\.txt/s);
    assert.deepEqual(github.pulls, []);
    await button(land, "Publish anyway").click();
    await shows(
      land,
      /your own changes to these files too: diary\.txt.*lacks the run's changes to these files: key\.txt/s,
    );
    assert.equal(github.git("diff", "--name-only", "main", github.head()), "a.txt\ndiary.txt");
  },
  { files: { ...files, ".gitignore": ".env\n" } },
);

inBrowser(
  "two applies at once take turns, conflict markers are left on request, and a run is deleted with its work",
  async (world, page) => {
    const [first, second, third] = [
      await finishTask(world, "echo first > a.txt; seq 3 > b.txt"),
      await finishTask(world, "echo second > a.txt"),
      await finishTask(world, "echo third > a.txt"),
    ];
    const answers = await Promise.all([first, first].map((run) => run.api("POST", "/apply", {})));
    assert.deepEqual(answers.map(({ body }) => body.files).sort(), [[], ["a.txt", "b.txt"]]);

    const land = await openView(page, second, "Land");
    await button(land, "Apply").click();
    await button(land, "Apply with conflict markers").click();
    await shows(land, "Resolve these conflicts");
    assert.equal((await land.innerText()).match(/a\.txt: conflict markers/g).length, 1);
    assert.match(world.read("a.txt"), /^<{7}.*first.*second/s);

    await openView(page, third, "Land");
    for (const name of ["Delete", "Delete the run", "Delete its work too"]) await button(page, name).click();
    await page.waitForURL("/");
    assert.equal((await world.json(["ps", "-a"])).length, 2);
  },
  { files },
);

inBrowser(
  "a failure of git comes with a next step, and goes once it is over",
  async (world, page) => {
    const run = await finishTask(world, "echo new > a.txt");
    const failure = { errors: [{ code: "git_failed", detail: "fatal: bad object 1234" }] };
    await page.route("**/changes*", (route) => route.fulfill({ status: 500, json: failure }), { times: 1 });
    await page.goto(`/runs/${run.id}`);
    await button(page, "Changes").click();
    await shows(page.getByRole("alert"), /^Git could not do this\. Check/);
    await shows(page, "1 file");
    assert.equal(await page.getByRole("alert").count(), 0);
  },
  { files },
);
