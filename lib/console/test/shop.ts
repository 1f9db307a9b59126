import assert from "node:assert/strict";
import { readdirSync } from "node:fs";
import { Admin } from "./support/admin";
import { inBuild, inSource, Process } from "./support/processes";
import { scenario } from "./support/scene";

scenario(
  "the shop's stuck orders are mended as its tour says, and Ctrl-C leaves nothing",
  async (scene) => {
    const env = { ...process.env, TMPDIR: scene.directory };
    const demo = scene.adopt(
      new Process(inSource("examples/shop/demo.py"), [inBuild(".")], { env }),
    );
    const admin = Admin.ofLink(await demo.prints(/http\S+#token=\S+/));
    await scene.signIn(admin, "stuck");

    await scene.confirm("Cancel", scene.row("order-1001"));
    await admin.hasRun("order-1001", "Cancelled");
    await scene.act("Resume", scene.row("order-1003"));
    assert.equal((await admin.hasRun("order-1003", "Failed")).error?.message, "not approved");
    await scene.visit("run?kind=checkout&id=order-1004");
    await scene.press("Signal");
    await scene.dialog.getByLabel("Body").fill('{"granted": true}');
    await scene.press("Signal", scene.dialog);
    await admin.hasRun("order-1004", "Completed");

    const check = scene.start("examples/shop/shop", "--check", await demo.prints(/--at (\S+)/));
    assert.equal(await check.wait(), 0, check.output);

    assert.equal(await demo.stop("SIGINT"), 0, demo.output);
    assert.deepEqual(readdirSync(scene.directory), []);
    await assert.rejects(fetch(admin.origin));
  },
);
