// Retakes docs/console.png from the shop, once that has run for long enough to fill its plots.
import { setTimeout as pause } from "node:timers/promises";
import { launch } from "./support/browser";
import { inBuild, inSource, Process } from "./support/processes";

const demo = new Process(inSource("examples/shop/demo.py"), [inBuild(".")]);
const link = await demo.prints(/http\S+#token=\S+/);
await pause(150_000);

const browser = await launch();
const page = await browser.newPage({
  viewport: { width: 1280, height: 836 },
  deviceScaleFactor: 1.5,
});
await page.goto(link);
await page.locator(".plot canvas").nth(5).waitFor();
await page.evaluate(() => document.fonts.ready);
await page.screenshot({ path: inSource("docs/console.png") });
await browser.close();
await demo.stop("SIGINT");
