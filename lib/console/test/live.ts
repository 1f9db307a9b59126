import assert from "node:assert/strict";
import { hasCount, hasFocus, scenario, shows } from "./support/scene";

scenario(
  "an update keeps the focus, the scroll, ticks, selected text and what is typed",
  async (scene) => {
    const { page } = scene;
    await page.setViewportSize({ width: 1360, height: 420 });
    const { admin } = await scene.troubles("stuck");
    const tick = scene.row("torn").getByRole("checkbox");
    await tick.check();
    await scene.row("torn").locator(".wide .text").selectText();
    await tick.focus();
    const state = () => page.evaluate(() => [scrollY, String(getSelection())] as const);
    await page.evaluate(() => scrollTo(0, 150));
    const before = await state();
    assert.ok(before[0] > 0 && before[1] !== "");

    await admin.act("Kill", "Run", "checkout", "o-broken");
    await hasCount(scene.row("o-broken"), 0);
    await hasFocus(tick);
    assert.ok(await tick.isChecked());
    assert.deepEqual(await state(), before);

    await scene.press("Kill", scene.row("o-flaky"));
    const note = scene.dialog.getByLabel("Note");
    await note.pressSequentially("half a tho");
    await admin.act("Kill", "Run", "checkout", "o-flaky");
    await hasCount(scene.row("o-flaky"), 0);
    await page.keyboard.type("ught");
    assert.equal(await note.inputValue(), "half a thought");
  },
);

scenario(
  "the console says when the process is away, and goes on when it is back",
  async (scene) => {
    const { page } = scene;
    const { admin, program } = await scene.troubles("run?kind=checkout&id=wait-1");
    await scene.press("Kill");
    await scene.dialog.waitFor();
    await program.stop("SIGKILL");
    await scene.press("Kill", scene.dialog);
    await shows(scene.dialog, "may or may not have been done");
    await scene.press("Close", scene.dialog);
    await shows(page.getByRole("alert"), "The program is not answering");
    await shows(scene.main, "The signal approval");

    await scene.startTroubles("store", new URL(admin.origin).host);
    await admin.act("Cancel", "Run", "checkout", "wait-1");
    await shows(scene.main, "wait-1 Cancelled");
    await hasCount(page.getByRole("alert"), 0);
    await page.reload();
    await shows(scene.main, "wait-1 Cancelled");
  },
);

scenario(
  "a view asks for nothing while its tab is hidden or its last request is open",
  async (scene) => {
    const { page } = scene;
    await page.clock.install();
    await scene.troubles("audit");
    await shows(scene.main, "No actions yet");
    // From here on the requests are counted, and answered only when the test says so.
    const spy = await page.evaluateHandle(() => {
      const real = fetch;
      const seen = { requests: 0, held: [] as (() => void)[], hidden: false };
      Object.defineProperty(document, "hidden", { get: () => seen.hidden });
      window.fetch = async (url, init) => {
        if (url !== "api/audit") return real(url, init);
        seen.requests += 1;
        await new Promise<void>((release) => seen.held.push(release));
        return real(url, init);
      };
      return seen;
    });
    const requests = () => spy.evaluate((seen) => seen.requests);
    await page.waitForFunction((seen) => seen.requests > 0, spy);
    await page.clock.runFor(10_000);
    assert.equal(await requests(), 1);

    const answered = page.waitForEvent("requestfinished", (request) =>
      request.url().endsWith("audit"),
    );
    await spy.evaluate((seen) => {
      seen.hidden = true;
      seen.held.pop()?.();
    });
    await answered;
    await page.clock.runFor(10_000);
    assert.equal(await requests(), 1);

    await spy.evaluate((seen) => {
      seen.hidden = false;
      document.dispatchEvent(new Event("visibilitychange"));
    });
    await page.waitForFunction((seen) => seen.requests === 2, spy);
  },
);
