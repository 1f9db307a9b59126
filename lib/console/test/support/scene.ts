import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import type { Browser, Locator, Page } from "playwright-core";
import { Admin } from "./admin";
import { eventually, inBuild, patience, Process } from "./processes";

type Play = (scene: Scene) => Promise<void>;

export const scenarios: { name: string; play: Play }[] = [];

export function scenario(name: string, play: Play) {
  scenarios.push({ name, play });
}

/**
 * One test's directory, processes and browser profile. Every test fails if its page throws, shows
 * an alert, violates the content security policy or asks another origin for anything.
 */
export class Scene {
  readonly directory = mkdtempSync(`${tmpdir()}/perdure-console-`);
  readonly #processes: Process[] = [];
  readonly #faults: string[] = [];

  private constructor(readonly page: Page) {}

  static async play(browser: Browser, play: Play) {
    const context = await browser.newContext({ viewport: { width: 1360, height: 900 } });
    context.setDefaultTimeout(patience);
    const scene = new Scene(await context.newPage());
    const faults = scene.#faults;
    context.on("weberror", (error) => faults.push(String(error.error().stack)));
    context.on("dialog", (dialog) => {
      faults.push(`alert: ${dialog.message()}`);
      void dialog.dismiss();
    });
    // Chromium reports each violation of the policy as an error.
    context.on("console", (message) => {
      if (message.type() === "error" && !message.text().startsWith("Failed to load resource"))
        faults.push(message.text());
    });
    context.on("request", (request) => {
      if (
        request.isNavigationRequest() ||
        new URL(request.url()).origin === new URL(request.frame().url()).origin
      )
        return;
      faults.push(`a request for ${request.url()}`);
    });
    try {
      await play(scene);
      assert.deepEqual(faults, []);
    } catch (error) {
      const shown = await scene.page.locator("body").innerText().catch(String);
      console.error([...faults, `The page shows:\n${shown.slice(0, 2000)}`].join("\n"));
      throw error;
    } finally {
      await context.close();
      for (const each of scene.#processes.reverse()) await each.stop("SIGINT");
      rmSync(scene.directory, { recursive: true });
    }
  }

  adopt(started: Process) {
    this.#processes.push(started);
    return started;
  }

  start(program: string, ...args: string[]) {
    return this.adopt(new Process(inBuild(program), args, { cwd: this.directory }));
  }

  async startTroubles(...args: string[]) {
    const program = this.start("tests/console/troubles", ...args);
    await program.prints(/^ready$/m);
    return program;
  }

  /** Starts tests/console/troubles.cpp, and signs in at `view`. */
  async troubles(view = "") {
    const program = await this.startTroubles("store", "127.0.0.1:0");
    const admin = Admin.at(`${this.directory}/store`);
    await admin.hasStuck("Delivery", ["ada", "bob", "cyd", "dan", "eve\udcff"]);
    await admin.hasStuck("Run", ["o-broken", "o-flaky"]);
    await admin.hasStuck("Timer", ["frozen-saver"]);
    await admin.hasStuck("Actor", ["printer"]);
    await admin.hasStuck("Projection", ["auditor"]);
    await this.signIn(admin, view);
    return { admin, program };
  }

  async signIn(admin: Admin, view = "") {
    await this.page.goto(admin.link);
    await this.page.getByRole("heading", { name: "Overview" }).waitFor();
    if (view) await this.visit(view);
  }

  async visit(view: string) {
    await this.page.evaluate(
      (hash) =>
        new Promise((changed) => {
          addEventListener("hashchange", () => setTimeout(changed), { once: true });
          location.hash = hash;
        }),
      `#/${view}`,
    );
  }

  mend() {
    writeFileSync(`${this.directory}/mended`, "");
  }

  get main() {
    return this.page.getByRole("main");
  }
  get dialog() {
    return this.page.getByRole("dialog");
  }

  card(name: string) {
    return this.page.getByRole("region", { name, exact: true });
  }
  row(text: string | RegExp) {
    return this.page.locator("tbody tr").filter({ hasText: text });
  }

  async follow(name: string | RegExp, within: Locator = this.main) {
    await within.getByRole("link", { name }).first().click();
  }

  /** Presses a button, also one in a row's menu. */
  async press(name: string, within: Locator = this.main) {
    const button = within.getByRole("button", { name, exact: true, includeHidden: true }).first();
    await button.waitFor({ state: "attached" });
    if (!(await button.isVisible())) await within.getByLabel("More actions").click();
    await button.click();
  }

  /** Takes an action, says yes if the console asks, and waits until it reports success. */
  async act(name: string, within: Locator = this.main) {
    const toast = this.page.locator(".toast");
    await this.press(name, within);
    await toast.or(this.dialog).waitFor();
    if (await this.dialog.isVisible()) await this.press(name, this.dialog);
    await this.press("Dismiss", toast);
  }

  /** The same for an action that must ask first. */
  async confirm(name: string, within: Locator = this.main) {
    await this.press(name, within);
    await shows(this.dialog, "This cannot be undone.");
    await this.dialog.getByRole("button", { name }).click();
    await this.press("Dismiss", this.page.locator(".toast"));
  }
}

/** Waits until `where` has each of the texts. White space counts as one space. */
export async function shows(where: Locator, ...texts: (string | RegExp)[]) {
  await eventually(async () => {
    const shown = (await where.innerText()).replace(/\s+/g, " ");
    for (const text of texts) {
      assert.ok(
        typeof text === "string" ? shown.includes(text) : text.test(shown),
        `no ${String(text)} in: ${shown.slice(0, 2000)}`,
      );
    }
  });
}

export async function hasCount(what: Locator, count: number) {
  await eventually(async () => assert.equal(await what.count(), count));
}

export async function hasFocus(what: Locator) {
  await what.and(what.page().locator(":focus")).waitFor();
}
