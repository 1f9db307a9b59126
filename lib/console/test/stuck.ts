import assert from "node:assert/strict";
import { hasCount, scenario, shows } from "./support/scene";

scenario(
  "stuck work is listed oldest first with its reasons, and its filters are in the URL",
  async (scene) => {
    const { page } = scene;
    const { admin } = await scene.troubles("stuck");
    await shows(
      scene.row("frozen-1"),
      "ada",
      "Retrying",
      "the account is frozen",
      /in (59 min|1 h)/,
    );
    await shows(scene.row("torn"), "Partly done", "Manual");
    await shows(scene.row("o-broken"), "Paused", "no tax rate for Atlantis");
    await shows(scene.row("printer"), "Failed", "out of paper");
    await shows(scene.row("4 dead letters"), "mail");
    const times = await page
      .locator("td[data-label='Stuck for'] time")
      .evaluateAll((all) => all.map((each) => Date.parse(each.getAttribute("datetime") ?? "")));
    assert.equal(times.length, (await admin.get("stuck")).items.length);
    assert.deepEqual(
      times,
      [...times].sort((a, b) => a - b),
    );

    await scene.follow(/^Deliveries/);
    await page.getByLabel("Kind").selectOption("account");
    await page.getByLabel("Filter by id").fill("is frozen");
    await hasCount(page.locator("tbody tr"), 3);
    assert.match(page.url(), /#\/stuck\?subject=Delivery&kind=account&contains=is%20frozen$/);
    await page.getByLabel("Filter by id").fill("no such thing");
    await shows(scene.main, "Nothing stuck matches");
  },
);

scenario("a delivery is retried, abandoned, compensated or resent from its row", async (scene) => {
  const { admin } = await scene.troubles("stuck?subject=Delivery");
  await scene.confirm("Abandon", scene.row("frozen-2"));
  await scene.confirm("Compensate", scene.row("frozen-3"));
  await admin.hasAccount("cyd", 0, 1);
  scene.mend();
  await scene.act("Retry now", scene.row("frozen-1"));
  await admin.hasAccount("frozen-1", 500);
  await scene.act("Resend", scene.row("torn"));
  await admin.hasAccount("torn", 1000);
  await admin.hasStuck("Delivery", ["eve\udcff"]);
  await admin.hasAccount("bob", 0, 0);
  await hasCount(scene.page.locator("tbody tr"), 1);
});

scenario(
  "an action on ticked rows or on a filter says what it chose, and touches only that",
  async (scene) => {
    const { page, dialog } = scene;
    const { admin } = await scene.troubles("stuck?subject=Delivery&contains=is%20frozen");
    const whole = page.getByRole("group", { name: "All that match" });
    await scene.press("Abandon", whole);
    await shows(dialog, "Abandon 3 deliveries", "cannot be undone", "ada", "bob", "cyd");
    await scene.press("Go back", dialog);
    assert.deepEqual((await admin.get("audit")).items, []);

    await scene.row("frozen-1").getByRole("checkbox").check();
    await scene.row("frozen-3").getByRole("checkbox").check();
    await scene.confirm("Abandon", page.getByRole("group", { name: "Selected" }));
    await admin.hasStuck("Delivery", ["bob", "dan", "eve\udcff"]);

    scene.mend();
    await scene.act("Retry now", whole);
    await admin.hasAccount("frozen-2", 500);
    await admin.hasStuck("Delivery", ["dan", "eve\udcff"]);
    await scene.visit("audit");
    await shows(scene.row("Abandon"), "2 deliveries");
    await shows(scene.row("Retry"), "All stuck with “is frozen”");
  },
);

scenario("an action that fails for some items names them, and says why", async (scene) => {
  const { admin } = await scene.troubles("workflows?state=Waiting&kind=checkout&prefix=wait");
  await scene.row("wait-3").waitFor();
  await scene.page.getByLabel("Select all").check();
  await scene.press("Kill", scene.page.getByRole("group", { name: "Selected" }));
  await shows(scene.dialog, "Kill 3 runs");
  await admin.act("Kill", "Run", "checkout", "wait-2");
  await admin.act("Purge", "Run", "checkout", "wait-2");
  await scene.press("Kill", scene.dialog);
  await shows(scene.dialog, "2 done, 1 failed", "wait-2", "NotFound");
  await admin.hasRun("wait-3", "Cancelled");
});

scenario("a delivery leads to both of its ends, and says when it is settled", async (scene) => {
  await scene.troubles("stuck");
  await scene.follow("dan", scene.row("torn"));
  await shows(scene.card("Sender"), "account / dan", "held until you decide");
  await shows(scene.card("Receiver"), "account / torn", "Partly done");
  await shows(scene.card("Message"), "deposit", '"cents": 500');
  await scene.follow("torn", scene.card("Receiver"));
  await shows(scene.card("Events"), '"memo": "rent"');
  await scene.page.goBack();
  await scene.confirm("Abandon");
  await shows(scene.main, "This delivery is not pending");
});
