import assert from "node:assert/strict";
import { rmSync } from "node:fs";
import { Admin } from "./support/admin";
import { hasCount, scenario, shows } from "./support/scene";

scenario(
  "a shared URL asks for the token, refuses a wrong one, and then shows its view",
  async (scene) => {
    const { page } = scene;
    await scene.startTroubles("store", "127.0.0.1:0");
    const admin = Admin.at(`${scene.directory}/store`);
    const fetched: string[] = [];
    page.on("request", (request) => fetched.push(request.url()));

    await page.goto(`${admin.origin}/#/stuck?subject=Delivery&contains=frozen-2`);
    await page.getByLabel("token").fill("0".repeat(admin.token.length));
    await scene.press("Sign in");
    await shows(page.getByRole("alert"), "not this program’s");
    assert.ok(!fetched.some((url) => url.includes("console.")));
    assert.equal((await page.request.get(`${admin.origin}/console.js`)).status(), 401);

    await page.getByLabel("token").fill(admin.link);
    await page.keyboard.press("Enter");
    await shows(page.locator("tbody"), "bob");
    await hasCount(page.locator("tbody tr"), 1);
    assert.equal(await page.getByLabel("Filter by id").inputValue(), "frozen-2");
    assert.ok(!fetched.some((url) => url.includes(admin.token)));
  },
);

scenario(
  "the link signs in, leaves no token in the history, and lasts until any tab signs out",
  async (scene) => {
    const { page } = scene;
    const { admin } = await scene.troubles();
    const devtools = await page.context().newCDPSession(page);
    const { entries } = await devtools.send("Page.getNavigationHistory");
    assert.ok(!entries.some(({ url }) => url.includes(admin.token)));

    const tab = await page.context().newPage();
    await tab.goto(`${admin.origin}/#/schedules`);
    await shows(tab.getByRole("table"), "sweep");
    await tab.getByRole("button", { name: "Sign out" }).click();
    await tab.getByRole("heading", { name: "Sign in" }).waitFor();
    await page.getByRole("heading", { name: "Sign in" }).waitFor();
  },
);

scenario("a token that has been replaced leads back to signing in", async (scene) => {
  const { admin, program } = await scene.troubles();
  await program.stop();
  rmSync(`${scene.directory}/store/admin.token`);
  await scene.startTroubles("store", new URL(admin.origin).host);
  await shows(scene.page.locator("body"), "Sign in", "not this program’s");
  await scene.signIn(Admin.at(`${scene.directory}/store`));
});

scenario("the read-only token shows everything, and says why actions are off", async (scene) => {
  await scene.startTroubles("store", "127.0.0.1:0");
  await scene.signIn(Admin.at(`${scene.directory}/store`, "admin-read.token"), "stuck");
  await shows(scene.page.locator("body"), "Your token can only read", "the account is frozen");
  assert.ok(await scene.row("frozen-1").getByRole("button").first().isDisabled());
  await hasCount(scene.main.locator("button:enabled:not(.link)"), 0);
});

scenario("perdure console shows a store at rest, and says why actions are off", async (scene) => {
  await (await scene.troubles()).program.stop();
  const viewer = scene.start("lib/cli/perdure", "console", "store", "--listen", "127.0.0.1:0");
  await scene.signIn(Admin.ofLink(await viewer.prints(/http\S+#token=\S+/)));
  await shows(scene.page.locator("body"), "At rest", "This is a store at rest");
  assert.ok(await scene.page.getByRole("button", { name: "Back up" }).isDisabled());

  const views = {
    stuck: "o-broken",
    "workflows?state=Paused": "o-broken",
    "run?kind=checkout&id=o-flaky": "the bank is away",
    schedules: "sweep",
    "actors?kind=account": "bulk-100",
    "actor?kind=account&id=ada": "frozen-1",
    queues: "mail",
    "dead-letters?broker=post&queue=mail": "to ada",
    projections: "auditor",
    audit: "No actions yet",
    "search?text=wait": "wait-2",
  };
  for (const [view, text] of Object.entries(views)) {
    await scene.visit(view);
    await shows(scene.main, text);
  }
});
