import assert from "node:assert/strict";
import { eventually } from "./support/processes";
import { hasCount, scenario, shows } from "./support/scene";

scenario(
  "entities are paged by id, and one is snapshotted and purged from its page",
  async (scene) => {
    const { page } = scene;
    const { admin } = await scene.troubles("actors");
    await scene.follow("account");
    await page.getByLabel("Id starts with").fill("bulk-");
    await page.waitForURL(/prefix=bulk-/);
    await hasCount(scene.row("bulk-"), 50);
    await scene.follow("Next page");
    await hasCount(scene.row("bulk-"), 10);

    await scene.follow("bulk-159");
    await shows(scene.card("State"), '"cents": 1');
    await shows(scene.card("Events"), '"memo": "opening"', "deposits");
    await scene.act("Snapshot");
    await shows(scene.main, "Snapshots At event 1");
    await scene.confirm("Purge");
    await eventually(async () =>
      assert.deepEqual((await admin.get("events", { kind: "account", id: "bulk-159" })).items, []),
    );
    await admin.hasAccount("bulk-158", 1);
  },
);

scenario("a failed actor is restarted, and a timer is retried or abandoned", async (scene) => {
  const { admin } = await scene.troubles("stuck");
  await scene.follow("printer");
  await shows(scene.main, "Failed", /out of paper/i);
  scene.mend();
  await scene.act("Restart");
  await shows(scene.main, "printer Running");
  await admin.hasStuck("Actor", []);

  await scene.visit("actor?kind=account&id=frozen-saver");
  await shows(scene.card("Timers"), "the account is frozen", /bonus in 1 d/);
  await scene.confirm("Abandon", scene.row("bonus"));
  await scene.act("Retry now", scene.row("frozen"));
  await admin.hasAccount("frozen-saver", 7);
  assert.deepEqual((await admin.get("actor", { kind: "account", id: "frozen-saver" })).timers, []);
});

scenario("a search by id finds each sort of thing, and leads to it", async (scene) => {
  const { page } = scene;
  await scene.troubles();
  const found = {
    "o-fl": "Timeline",
    "bulk-101": "Events",
    sweep: "Firings",
    auditor: "Lag",
    mail: "to ada",
  };
  for (const [text, landmark] of Object.entries(found)) {
    await page.getByRole("searchbox", { name: "Search" }).fill(text);
    await page.keyboard.press("Enter");
    await scene.follow(text, page.getByRole("table", { name: "Results" }));
    await shows(scene.main, landmark);
  }
  await scene.visit("search?text=zzz");
  await shows(scene.main, "Nothing has that id");
  await scene.visit("nowhere");
  await shows(scene.main, "There is no such page");
  await scene.visit("stuck?subject=Nonsense");
  await shows(scene.main, "This could not be loaded", "Check this page’s address");
});
