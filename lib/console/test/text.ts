import assert from "node:assert/strict";
import { hasCount, scenario, shows } from "./support/scene";

const hostile = "<img src=x onerror=alert(1)>\\x1b[2J\\u{202e}";

scenario(
  "any id is shown as text, has a URL that survives a reload, and keeps 64 bits",
  async (scene) => {
    const { page } = scene;
    await scene.troubles("actors?kind=account");
    const ids = {
      "%3C": hostile,
      ".": "..",
      "a%2F": "a/b?c#d&e=%41 +",
      caf: "café\\xff\\xfe",
      w: "w".repeat(250),
    };
    for (const [prefix, id] of Object.entries(ids)) {
      await scene.visit(`actors?kind=account&prefix=${prefix}`);
      await scene.follow(id.slice(0, 2), page.getByRole("table"));
      await page.reload();
      assert.equal(
        await page.getByRole("heading", { level: 1, name: id.slice(0, 2) }).textContent(),
        id,
      );
      await shows(scene.card("State"), '"cents": 18446744073709551615');
      await shows(scene.card("Events"), '"cents": 18446744073709551615');
      await hasCount(scene.main.locator("img"), 0);
      assert.doesNotMatch(await page.locator("html").innerText(), /[\u202e\ufffd]/);
    }

    await scene.visit("actor?kind=account&id=plain");
    const essay = scene.row("xxxx");
    assert.ok((await essay.innerText()).length < 400);
    await scene.press("Show all", essay);
    await shows(essay, 'xthe end"');
  },
);

scenario("a hostile reason is text, and an id that is not UTF-8 can be acted on", async (scene) => {
  const { admin } = await scene.troubles("stuck");
  await shows(scene.row("rude"), "eve\\xff", `${hostile}\\xff`);
  await hasCount(scene.main.locator("img"), 0);
  await scene.confirm("Compensate", scene.row("rude"));
  await admin.hasAccount("eve\udcff", 0, 1);

  await scene.visit("workflows?state=Waiting");
  await scene.follow("../");
  await scene.confirm("Kill");
  await admin.hasRun("../\udcff", "Cancelled");
  await scene.visit("audit");
  await shows(scene.row("Kill"), "../\\xff");
});
