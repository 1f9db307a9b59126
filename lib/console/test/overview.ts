import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { resolve } from "node:path";
import { eventually } from "./support/processes";
import { hasCount, scenario, shows } from "./support/scene";

scenario(
  "the overview has findings, plots, nodes and peers, and leads to what is stuck",
  async (scene) => {
    await scene.troubles();
    await shows(scene.card("Health"), /Needs/, /projection/i);
    await shows(scene.card("Nodes"), "Up");
    await shows(scene.card("Peers"), "depot", "Not connected");
    await shows(scene.card("Store size"), /\d [KM]iB of 16 GiB/);
    await hasCount(scene.page.locator(".plot canvas"), 6);
    await eventually(async () => {
      const coloured = await scene
        .card("Store size")
        .locator("canvas")
        .evaluate((canvas: HTMLCanvasElement) => {
          const pixels =
            canvas.getContext("2d")?.getImageData(0, 0, canvas.width, canvas.height).data ??
            new Uint8ClampedArray();
          return pixels.some((red, at) => at % 4 === 0 && (pixels[at + 2] ?? 0) - red > 100);
        });
      assert.ok(coloured, "the plot has no line");
    });

    await scene.follow(
      "Show",
      scene
        .card("Health")
        .getByRole("listitem")
        .filter({ hasText: /projection/i }),
    );
    await shows(scene.page.locator("tbody"), "auditor", "cannot add up poison");
    await hasCount(scene.page.locator("tbody tr"), 1);
  },
);

scenario(
  "a backup is made where the console says, and the audit log has it with its note",
  async (scene) => {
    await scene.troubles();
    await scene.press("Back up");
    await scene.dialog.getByLabel("Note").fill("before the <upgrade>");
    await scene.press("Back up", scene.dialog);
    const path = await scene.page.locator(".toast code").innerText();
    assert.notDeepEqual(readdirSync(resolve(scene.directory, path)), []);
    await scene.follow("Audit log", scene.page.locator("body"));
    await shows(scene.row("Backup"), "before the <upgrade>", "Done", "127.0.0.1");
  },
);

scenario(
  "a peer whose store has changed gets its deliveries once that is accepted",
  async (scene) => {
    const depot = await scene.startTroubles("first", "depot");
    const { admin } = await scene.troubles();
    await shows(scene.card("Peers"), /depot.* Connected/);
    const settled = async () => {
      const kind = (await admin.get("kinds")).items.find(
        ({ stateType }) => stateType === "perdure.schedule.state",
      )?.name;
      await eventually(async () =>
        assert.equal((await admin.get("actor", { kind, id: "restock" })).deliveryCount, 0),
      );
    };
    await admin.act("Trigger", "Schedule", "", "restock");
    await settled();

    await depot.stop();
    await scene.startTroubles("second", "depot");
    await admin.act("Trigger", "Schedule", "", "restock");
    await shows(scene.card("Peers"), "Store changed");
    await scene.act("Accept store", scene.card("Peers"));
    await settled();
    await admin.hasStuck("Peer", []);
  },
);
