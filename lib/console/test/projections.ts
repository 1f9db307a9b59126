import assert from "node:assert/strict";
import type { ProjectionStatus } from "../src/api/types";
import type { Admin } from "./support/admin";
import { eventually } from "./support/processes";
import { scenario, shows } from "./support/scene";

function becomes(admin: Admin, name: string, holds: (status: ProjectionStatus) => boolean) {
  return eventually(async () => {
    const status = (await admin.get("projections")).items.find((each) => each.name === name);
    assert.ok(status && holds(status), JSON.stringify(status));
  });
}

scenario(
  "a projection is paused, resumed and rebuilt, and one that has stopped is retried",
  async (scene) => {
    const { admin } = await scene.troubles("projections");
    const totals = scene.card("totals");
    await scene.act("Pause", totals);
    await becomes(admin, "totals", ({ live }) => live.phase === "Paused");
    await scene.act("Resume", totals);
    await scene.act("Rebuild", totals);
    await becomes(admin, "totals", ({ live }) => live.phase === "Running" && live.generation === 2);

    const auditor = scene.card("auditor");
    await shows(auditor, "Stopped", "Lag 1 event", /cannot add up poison/i, "account / mallory");
    scene.mend();
    await scene.act("Retry now", auditor);
    await becomes(admin, "auditor", ({ live }) => live.position === 1 && live.skipped === 0);
  },
);

scenario(
  "a projection skips its bad event, and a rebuild that stops at it is cancelled",
  async (scene) => {
    const { admin } = await scene.troubles("stuck?subject=Projection");
    await scene.confirm("Skip event", scene.row("auditor"));
    await becomes(admin, "auditor", ({ live }) => live.phase === "Running" && live.skipped === 1);

    await scene.visit("projections?name=auditor");
    await scene.act("Rebuild");
    await shows(scene.page.getByRole("group", { name: "Rebuild" }), "Stopped");
    await scene.act("Cancel rebuild");
    await becomes(
      admin,
      "auditor",
      ({ live, rebuild }) => rebuild === null && live.generation === 1,
    );
  },
);
