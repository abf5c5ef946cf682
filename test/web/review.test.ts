import assert from "node:assert/strict";
import { assertAccessible, button, inBrowser, openView, partsOf, sendSteer, shows } from "../support/browser.ts";
import { finishTask, respondWith } from "../support/landing.ts";
import { API_KEY } from "../support/model-server.ts";
import { heldUntil, ONE_AGENT, scenario, workflow } from "../support/world.ts";

const numbered = (count, word) => Array.from({ length: count }, (_, at) => `${word} ${at + 1}\n`).join("");
const CART = `export function total(items: Item[]): number {
  // Prices are in cents.
  let sum = 0;
  for (const item of items) sum += item.price;
  return sum;
}
`;
const DEEP = "packages/storefront/src/components/checkout/payment/methods/saved-cards.ts";
const headerOf = (page, path) => page.locator(".file-header", { has: page.locator(`[title="${path}"]`) });
const lineNumber = (page, number, type) =>
  page.locator(`[data-column-number="${number}"][data-line-type="${type}"]`).first();

inBrowser(
  "Changes agrees with fabro diff on renames, large files, modes, links, final newlines and what stays behind",
  async (world, page) => {
    const run = await finishTask(
      world,
      `mv a.txt moved-a.txt; mv b.txt moved-b.txt; sed -i 's/^row 9000$/row changed/' large.txt; chmod +x run.sh
       printf last > end.txt; rm was-file; ln -s end.txt was-file; echo TOKEN=hunter2hunter2 > .env.local; git add -f .env.local
       printf '\\0\\1' > blob.bin; git init -q nested; git -C nested -c user.name=a -c user.email=a@b.invalid commit -q --allow-empty -m A`,
    );
    const changes = await openView(page, run, "Changes");
    const { stdout, stderr } = await world.cli(["diff", run.id, "--stat"]);
    const [, files, added, deleted] = /(\d+) files changed, (\d+) ins.*?(\d+) del/.exec(stdout);
    await shows(changes, `${files} files · +${added} −${deleted}`);
    assert.ok(Number(added) < 10);
    const { meta } = (await run.api("GET", "/files")).body;
    assert.deepEqual([meta.total_changed, meta.stats.additions], [Number(files), Number(added)]);
    const notes = stderr.match(/(?<=^note: ).*/gm);
    assert.deepEqual(await changes.locator(".notice").allInnerTexts(), notes);

    for (const [path, facts, line] of [
      ["blob.bin", "new file · binary"],
      ["end.txt", "+1 −1", "No newline at end of file"],
      ["large.txt", "+1 −1", "row changed"],
      ["moved-a.txt", "renamed from a.txt"],
      ["run.sh", "made executable"],
      ["was-file", "+1 −2 was a file, now a link", "plain 2"],
    ]) {
      await page.getByRole("navigation", { name: "Changed files" }).getByTitle(path, { exact: true }).click();
      await shows(headerOf(page, path), facts);
      if (line) await shows(page.getByRole("group", { name: "Diff" }), line);
    }
    assert.doesNotMatch(JSON.stringify((await run.api("GET", "/changes")).body), /hunter2/);
    await assertAccessible(page, "changes-kinds");
  },
  {
    files: {
      "a.txt": numbered(2520, "a"),
      "b.txt": numbered(2520, "b"),
      "large.txt": numbered(36_000, "row"),
      "run.sh": "true\n",
      "end.txt": "last\n",
      "was-file": numbered(2, "plain"),
    },
  },
);

inBrowser(
  "comments on selected lines go as one steer, and Changes follows a command, a step and what is new since",
  async (world, page) => {
    const run = await world.start(ONE_AGENT);
    (await world.model.next()).shell(`sed -i 's/item.price/await priceOf(item)/; /cents/d' src/cart.ts`);
    const second = await world.model.next();
    const changes = await openView(page, run, "Changes");
    const diff = page.getByRole("group", { name: "Diff" });
    await diff
      .locator("span[style]", { hasText: /^\s*await$/ })
      .first()
      .waitFor();
    second.shell(
      `${heldUntil("write")}; mkdir -p $(dirname ${DEEP}); echo 'export {};' > ${DEEP}; ${heldUntil("end")}`,
    );
    await run.event("agent.tool.started", ({ properties }) => properties.arguments.command.includes("until"));
    world.release("write");
    await shows(changes, "2 files");

    const form = page.getByRole("form", { name: "Comment" });
    const comment = form.getByRole("textbox", { name: "Your comment" });
    await lineNumber(page, 2, "context").dragTo(lineNumber(page, 3, "change-addition"));
    await comment.fill("keep this synchronous");
    await page.reload();
    await page.waitForFunction(
      () => document.querySelector(".comment-form textarea")?.value === "keep this synchronous",
    );
    await shows(diff, "priceOf");
    await assertAccessible(page, "changes-comment");
    await comment.press("Enter");
    await shows(diff, "keep this synchronous");
    await page.getByLabel("Split view").check();
    await diff.locator('[data-diff-type="split"]').first().waitFor();
    await lineNumber(page, 2, "change-deletion").click();
    await comment.fill("why drop this?");
    await button(form, "Add to the review").click();
    await shows(diff, "why drop this?");
    await assertAccessible(page, "changes-split");
    await page.setViewportSize({ width: 320, height: 800 });
    const name = await headerOf(page, DEEP).getByText("/saved-cards.ts").boundingBox();
    assert.ok(name.width > 90 && name.x + name.width <= 320, "a long path keeps its file name");
    await page.setViewportSize({ width: 1280, height: 800 });

    await sendSteer(page, "");
    const [{ properties }, ...others] = run.named("run.steer");
    assert.deepEqual(
      [others, properties.comments],
      [
        [],
        [
          {
            path: "src/cart.ts",
            side: "new",
            line: 2,
            end_line: 3,
            text: "keep this synchronous",
            quote: "  let sum = 0;\n  for (const item of items) sum += await priceOf(item);",
          },
          {
            path: "src/cart.ts",
            side: "old",
            line: 2,
            end_line: 2,
            text: "why drop this?",
            quote: "  // Prices are in cents.",
          },
        ],
      ],
    );
    const scope = page.getByLabel("Which changes");
    await scope.selectOption("since");
    await shows(changes, "Nothing has changed since you last looked.");
    world.release("end");
    (await world.model.next()).shell("echo fixed >> src/cart.ts");
    (await world.model.next()).say("Done.");
    await shows(changes, "1 file · +1 −0");
    await page.reload();
    await shows(changes, "1 file · +1 −0");
    await scope.selectOption("1");
    await shows(changes, "1 file · +1 −2");

    await scope.selectOption("since");
    await button(page, "Transcript").click();
    respondWith(world, () => ["seq 3 > later.txt"]);
    await sendSteer(page, "one more file");
    await shows(partsOf(page).transcript, "one more file");
    await shows(page.locator(".run-header"), "succeeded");
    await button(page, "Changes").click();
    await scope.selectOption("since");
    await shows(changes, "1 file · +3 −0");
  },
  { files: { "src/cart.ts": CART } },
);

scenario(
  "the changes have no known secret, survive odd files, and leave an update's commits out of `since`",
  async (world) => {
    world.commit({ "cr.txt": "a\n", "theirs.txt": "1\n", ".gitignore": ".env\n" });
    world.write(".env", "DB_PASSWORD=correct-horse-battery\n");
    world.write("../leak", `${API_KEY}\ncorrect-horse-battery\n`);
    const run = await finishTask(
      world,
      `cp $HOME/leak leak.txt; printf 'a\\rdiff --git a/x b/x\\n' > cr.txt; echo z > "$(printf 'new\\nline\\t\\303\\251')"; seq 40000 > long.txt; echo last > z.txt`,
    );
    const changes = async (query = "") => (await run.api("GET", `/changes${query}`)).body;
    const { version, files, notes } = await changes();
    assert.match(notes[0], /says REDACTED, the file has a real secret: leak\.txt\./);
    assert.deepEqual(
      files.map(({ path, hunks, hidden }) => [path, hidden ?? hunks.split("\n").at(-2)]),
      [
        ["cr.txt", "+a\rdiff --git a/x b/x"],
        ["leak.txt", "+REDACTED_DB_PASSWORD"],
        ["long.txt", "too_large"],
        ["new\nline\té", "+z"],
        ["z.txt", "+last"],
      ],
    );
    for (const body of [files, (await run.api("GET", "/files")).body])
      assert.doesNotMatch(JSON.stringify(body), new RegExp(`${API_KEY}|correct-horse`));
    assert.deepEqual(await changes(`?unless=${encodeURIComponent(version)}`), { version });

    world.commit({ "theirs.txt": "2\n" });
    await world.ok(["update", run.id]);
    assert.deepEqual((await changes(`?since=${encodeURIComponent(version)}`)).files, []);
    const lost = await changes(`?since=${encodeURIComponent(`=${"1".repeat(40)}.${"2".repeat(40)}`)}`);
    assert.deepEqual([lost.files.length, /no longer has/.test(lost.notes[0])], [5, true]);
  },
);

const TOKEN = `dummy-${"0123456789".repeat(10)}`;

scenario(
  "a long secret above a change is in no hunk's header, and none is in a continuation's comments",
  async (world) => {
    world.commit({ "conf.txt": `key=${TOKEN}\n${" x\n".repeat(7)}` });
    const run = await finishTask(world, "echo last >> conf.txt");
    for (const path of ["/changes", "/changes?step=1", "/files", "/diff", "/steps/1/diff"]) {
      const text = JSON.stringify((await run.api("GET", path)).body);
      assert.deepEqual([text.includes("+last"), text.includes("dummy-0123")], [true, false], path);
    }
    const body = { comments: [{ path: "conf.txt", line: 1, text: `use ${TOKEN}` }], env: world.env };
    const next = await world.handle((await run.api("POST", "/continue", body)).body.run_id);
    const [{ text, quote }] = next.named("run.steer")[0].properties.comments;
    assert.deepEqual([text, quote], ["use REDACTED_DEPLOY_TOKEN", "key=REDACTED_DEPLOY_TOKEN"]);
  },
  { env: { DEPLOY_TOKEN: TOKEN } },
);

inBrowser(
  "a long plan leaves room for the diff, and a gate's answer takes the comments, also one that is still open",
  async (world, page) => {
    const run = await world.start(
      workflow(`work [prompt="Work"]; gate [shape=hexagon]; start -> work -> gate
        gate -> exit [label="Approve"]; gate -> work [label="Revise"]`),
    );
    (await world.model.next()).shell("echo new > a.txt; echo new > b.txt");
    (await world.model.next()).say(numbered(40, "- Step"));
    await run.event("interview.started");
    await openView(page, run, "Changes");
    const comment = page.getByRole("textbox", { name: "Your comment" });
    await button(page, "Comment on a.txt").click();
    await comment.fill("louder");
    assert.ok((await page.getByRole("group", { name: "Diff" }).boundingBox()).height > 160);
    await assertAccessible(page, "changes-gate");
    await comment.press("Enter");
    await shows(page, "The answer takes your 1 comment");
    await button(page, "Comment on b.txt").click();
    await comment.fill("quieter");
    await button(page, "Revise").click();
    assert.match(JSON.stringify((await world.model.next()).history), /a\.txt:1: louder\\n *b\.txt:1: quieter/);
    await partsOf(page).composer.getByText("louder").waitFor({ state: "detached" });
  },
  { files: { "a.txt": "old\n" } },
);

inBrowser(
  "on a touch screen a tap opens a comment, Enter makes a new line, and Continue takes the open comment too",
  async (world, page) => {
    const run = await finishTask(world, "echo new > a.txt");
    await openView(page, run, "Changes");
    await lineNumber(page, 1, "change-addition").tap();
    await page.getByRole("form", { name: "Comment" }).waitFor();
    await page.keyboard.type("one\ntwo");
    await partsOf(page).box.fill("see this");
    await button(page, "Continue").tap();
    await page.waitForURL((url) => !url.pathname.endsWith(run.id));
    const [{ properties }] = (await world.handle(page.url().slice(-26))).named("run.steer");
    assert.deepEqual([properties.text, properties.comments[0].text], ["see this", "one\ntwo"]);
  },
  { files: { "a.txt": "old\n" }, viewport: { width: 390, height: 664 }, hasTouch: true, isMobile: true },
);
