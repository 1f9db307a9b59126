#!/usr/bin/env node
// usage: run.js all BUILD_DIR [TEXT]    The tests, or those with TEXT in their names.
//        run.js screenshot BUILD_DIR    Retakes docs/console.png.
// Node 18 cannot run TypeScript, so this bundles the program first.
import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { fileURLToPath, pathToFileURL } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
if (!existsSync(`${root}node_modules/playwright-core`)) {
  console.error("The browser tests lack their tools: run `./dev packages browser node`.");
  process.exit(1);
}
process.env.PERDURE_SOURCE = `${root}../..`;

const { build } = await import("esbuild");
const directory = mkdtempSync(`${root}node_modules/.test-`);
process.on("exit", () => rmSync(directory, { recursive: true }));
const outfile = `${directory}/program.mjs`;
await build({
  entryPoints: [`${root}test/${process.argv[2] ?? "all"}.ts`],
  outfile,
  bundle: true,
  packages: "external",
  platform: "node",
  format: "esm",
  sourcemap: "inline",
});
process.setSourceMapsEnabled(true);
await import(pathToFileURL(outfile).href);
