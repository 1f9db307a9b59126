import assert from "node:assert/strict";
import { hasCount, hasFocus, scenario, shows } from "./support/scene";

scenario("the keyboard alone finds a run and kills it, and Escape backs out", async (scene) => {
  const { page, dialog } = scene;
  const { keyboard } = page;
  const { admin } = await scene.troubles();
  async function tabTo(name: string) {
    for (let presses = 0; presses < 30; presses++) {
      await keyboard.press("Tab");
      const focused = page.locator(":focus");
      if (!(await focused.allInnerTexts())[0]?.replace(/\s+/g, " ").endsWith(name)) continue;
      assert.equal(
        await focused.evaluate((element) => getComputedStyle(element).outlineStyle),
        "solid",
      );
      return;
    }
    assert.fail(`Tab does not reach ${name}`);
  }

  await keyboard.press("Tab");
  await hasFocus(page.getByRole("link", { name: "Skip to the content" }));
  await keyboard.press("Enter");
  await hasFocus(scene.main);

  await keyboard.press("/");
  await keyboard.type("wait-2\n");
  await shows(scene.main, "checkout / wait-2");
  await tabTo("wait-2");
  await keyboard.press("Enter");
  await scene.card("Timeline").waitFor();
  await hasFocus(scene.main);

  await tabTo("Kill");
  await keyboard.press("Enter");
  await hasFocus(dialog.getByRole("button", { name: "Go back" }));
  await keyboard.press("Escape");
  await hasCount(page.locator("dialog"), 0);
  await hasFocus(page.getByRole("button", { name: "Kill" }));
  await admin.hasRun("wait-2", "Waiting");

  await keyboard.press("Enter");
  await dialog.waitFor();
  await tabTo("Kill");
  await keyboard.press("Enter");
  await admin.hasRun("wait-2", "Cancelled");
});

scenario("no page scrolls sideways in a narrow window", async (scene) => {
  const { page } = scene;
  const { admin } = await scene.troubles("audit");
  await admin.act("Snapshot", "Actor", "account", "w".repeat(250));
  const delivery = (await admin.get("stuck", { contains: "rude" })).items[0]?.stuck.item.part ?? "";
  const views = {
    "": "Throughput",
    stuck: "out of paper",
    "workflows?state=Paused": "Atlantis",
    "run?kind=checkout&id=o-flaky": "the bank is away",
    schedules: "sweep",
    actors: "balance",
    "actors?kind=account&prefix=w": "www",
    [`actor?kind=account&id=${"w".repeat(250)}`]: "Newest first",
    "actor?kind=account&id=eve%FF": "onerror",
    [`delivery?kind=account&id=eve%FF&delivery=${encodeURIComponent(delivery)}`]: "Receiver",
    queues: "mail",
    "dead-letters?broker=post&queue=mail": "to ada",
    projections: "poison",
    audit: "www",
    "search?text=w": "www",
  };
  for (const [view, text] of Object.entries(views)) {
    await scene.visit(view);
    await shows(scene.main, text);
    for (const width of [1100, 760, 360]) {
      await page.setViewportSize({ width, height: 700 });
      assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), width, view);
    }
  }
  await scene.visit("stuck?subject=Delivery");
  await scene.confirm("Abandon", scene.row("rude"));
});

scenario("the theme follows the system until one is chosen, which is remembered", async (scene) => {
  const { page } = scene;
  const isDark = () =>
    page.evaluate(
      () => Number(/\d+/.exec(getComputedStyle(document.body).backgroundColor)?.[0]) < 128,
    );
  await scene.troubles();
  assert.equal(await isDark(), false);
  await page.emulateMedia({ colorScheme: "dark" });
  assert.equal(await isDark(), true);
  await page.getByRole("button", { name: "Switch to light" }).click();
  await page.reload();
  await page.getByRole("button", { name: "Theme: light" }).waitFor();
  assert.equal(await isDark(), false);
});
