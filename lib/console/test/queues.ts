import assert from "node:assert/strict";
import { Admin } from "./support/admin";
import { hasCount, scenario, shows } from "./support/scene";

scenario("dead letters are listed with their bodies, and requeued or discarded", async (scene) => {
  const { admin } = await scene.troubles("queues");
  await scene.follow("Dead letters: 4");
  await shows(scene.main, "to ada", "<b>\\xff</b>");
  await scene.act("Requeue", scene.row("to ada"));
  await hasCount(scene.page.locator("tbody tr"), 3);
  await scene.confirm("Discard", scene.row("to bob"));
  await hasCount(scene.page.locator("tbody tr"), 2);
  await scene.act("Requeue", scene.page.getByRole("group", { name: "All that match" }));
  await shows(scene.main, "No dead letters");
  const [mail] = (await admin.get("queues")).items[0]?.stats.queues ?? [];
  assert.deepEqual([mail?.ready, mail?.dead], [3, 0]);
});

scenario("perdure queue serve has the console, whose empty views say what to do", async (scene) => {
  const broker = "unix:broker.sock";
  await scene
    .start(
      "lib/cli/perdure",
      "queue",
      "serve",
      "--journal",
      "store",
      "--listen",
      broker,
      "--admin",
      "127.0.0.1:0",
    )
    .prints(/^ready$/m);
  await scene.signIn(Admin.at(`${scene.directory}/store`));
  await shows(scene.card("Health"), "Healthy");
  const views = {
    stuck: "Nothing is stuck",
    workflows: "hostWorkflow",
    schedules: "hostSchedules",
    projections: "No projections",
    audit: "No actions yet",
    queues: "All its queues are empty",
  };
  for (const [view, text] of Object.entries(views)) {
    await scene.visit(view);
    await shows(scene.main, text);
  }
  scene.start("lib/cli/perdure", "queue", "receive", "--broker", broker, "--queue", "jobs");
  await shows(scene.row("jobs").locator("[data-label='Idle receivers']"), "1");
});
