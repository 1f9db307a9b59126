import assert from "node:assert/strict";
import { eventually } from "./support/processes";
import { hasCount, scenario, shows, type Scene } from "./support/scene";

const runPage = (id: string) => `run?kind=checkout&id=${id}`;
const steps = (scene: Scene) => scene.page.locator(".timeline > ol > li");
const step = (scene: Scene, name: string) =>
  steps(scene).filter({ has: scene.page.locator("summary", { hasText: name }) });

scenario(
  "runs are listed by kind and state, and a run shows its steps, values and errors",
  async (scene) => {
    await scene.troubles("workflows");
    await shows(scene.page.getByRole("table", { name: "Runs" }), "o-broken", "Paused");
    await scene.follow("1 Failed in checkout");
    await scene.follow("o-declined");
    await shows(scene.card("Input"), '"plan": "declined"', '"cents": 9007199254740993');
    await shows(scene.card("Timeline"), /reserve.*charge.*card declined.*release.*compensation/);

    await scene.visit(runPage("o-flaky"));
    await shows(scene.main, /Waits for Attempt 2 of charge, which begins in/);
    await shows(step(scene, "charge"), "Unavailable", "the bank is away");
    const [reserved, charging] = await scene.page
      .locator(".bar")
      .evaluateAll((bars) => bars.map((bar) => parseFloat(bar.style.left)));
    assert.ok(
      reserved === 0 && charging !== undefined && charging > 0 && charging < 100,
      "the bars are not in the order of time",
    );

    await scene.visit(runPage("o-parent"));
    await shows(scene.card("Result"), '"shipped"');
    await step(scene, "charge").locator("summary").click();
    await shows(step(scene, "charge"), '"receipt-1"');
    await step(scene, "gift").locator("summary").click();
    await scene.follow(/gift-/);
    await shows(scene.main, "Child of checkout / o-parent");
    await step(scene, "reserve").locator("summary").click();
    await scene.follow("till");
    await shows(scene.card("State"), "balance");

    await scene.visit(runPage("o-long"));
    await hasCount(steps(scene), 100);
    await scene.follow("Next page");
    await hasCount(steps(scene), 12);
    await scene.visit(runPage("nobody"));
    await shows(scene.main, "There is no such run");
  },
);

scenario(
  "a signal starts from a blank, keeps what was typed after an error, and arrives exactly",
  async (scene) => {
    const { admin } = await scene.troubles(runPage("wait-1"));
    await shows(scene.main, "Waits for The signal approval");
    await scene.press("Signal");
    const body = scene.dialog.getByLabel("Body");
    assert.deepEqual(JSON.parse(await body.inputValue()), { by: "", limit: 0 });
    await body.fill('{"by": "ada", "limt": 1}');
    await scene.press("Signal", scene.dialog);
    await shows(scene.dialog, /limt/);
    assert.equal(await body.inputValue(), '{"by": "ada", "limt": 1}');

    await body.fill('{"by": "ada", "limit": 18446744073709551615}');
    await scene.press("Signal", scene.dialog);
    assert.equal(
      (await admin.hasRun("wait-1", "Completed")).result?.json,
      '"ada allows 18446744073709551615"',
    );
    await shows(scene.card("Result"), "ada allows");
  },
);

scenario(
  "a run is cancelled, killed, purged, retried, resumed or forked from its page",
  async (scene) => {
    const { admin } = await scene.troubles(runPage("wait-1"));
    await scene.confirm("Cancel");
    await admin.hasRun("wait-1", "Cancelled");
    await shows(scene.card("Timeline"), "release");

    await scene.visit(runPage("wait-2"));
    await scene.confirm("Kill");
    assert.equal((await admin.hasRun("wait-2", "Cancelled")).stepCount, 3);
    await scene.confirm("Purge");
    await shows(scene.main, "There is no such run");

    scene.mend();
    await scene.visit(runPage("o-flaky"));
    await scene.act("Retry now");
    await admin.hasRun("o-flaky", "Completed");
    await scene.visit(runPage("o-broken"));
    await scene.act("Resume");
    await admin.hasRun("o-broken", "Completed");

    await step(scene, "charge").locator("summary").click();
    await scene.press("Fork from here");
    await scene.dialog.getByLabel("Id of the new run").fill("again/1");
    await scene.press("Fork", scene.dialog);
    await shows(scene.main, "again/1", "Forked from o-broken");
    await admin.hasRun("again/1", "Completed");
  },
);

scenario("all runs in a state whose ids start alike are cancelled at once", async (scene) => {
  const { admin } = await scene.troubles("workflows?state=Waiting&kind=checkout&prefix=wait");
  await scene.confirm("Cancel", scene.page.getByRole("group", { name: "All that match" }));
  for (const id of ["wait-1", "wait-2", "wait-3"]) await admin.hasRun(id, "Cancelled");
  await admin.hasRun("o-flaky", "Waiting");
  await shows(scene.main, "No waiting runs match");
});

scenario("a schedule is paused, resumed and triggered, and leads to its run", async (scene) => {
  const { admin } = await scene.troubles("schedules");
  const sweep = scene.row("sweep");
  const isPaused = (paused: boolean) =>
    eventually(async () => {
      const { items } = await admin.get("schedules");
      assert.equal(items.find(({ status }) => status.name === "sweep")?.status.paused, paused);
    });
  await shows(sweep, "0 0 29 2 *", "Active");
  await scene.act("Pause", sweep);
  await isPaused(true);
  await scene.act("Resume", sweep);
  await isPaused(false);
  await scene.act("Trigger", sweep);
  await scene.follow("Its run", sweep);
  await shows(scene.main, "sweep@", "Completed");
});
