import { test } from "node:test";
import "./access";
import "./actors";
import "./cluster";
import "./comfort";
import "./live";
import "./overview";
import "./projections";
import "./queues";
import "./shop";
import "./stuck";
import { launch } from "./support/browser";
import { scenarios, Scene } from "./support/scene";
import "./text";
import "./workflows";

test("the console", { concurrency: 2 }, async (suite) => {
  const chosen = scenarios.filter(({ name }) => name.includes(process.argv[4] ?? ""));
  if (chosen.length === 0) throw new Error("no test has that in its name");
  const browser = await launch();
  await Promise.all(
    chosen.map(({ name, play }) => suite.test(name, () => Scene.play(browser, play))),
  );
  await browser.close();
});
