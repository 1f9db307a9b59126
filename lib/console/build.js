// usage: node build.js [--check]    Makes dist/ from src/, or only fails if it would differ.
import { build } from "esbuild";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { fileURLToPath } from "node:url";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));

// The server gives the files named "signin*" and "favicon*" to anyone, and the rest after sign-in.
const { outputFiles } = await build({
  absWorkingDir: process.cwd(),
  entryPoints: { signin: "src/signin/main.ts", console: "src/main.tsx" },
  outdir: "dist",
  write: false,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox121", "safari17.5"],
  loader: { ".woff2": "file" },
  assetNames: "signin-font",
  banner: { js: "/* Has code of others: see licences.txt. */" },
});

const licences = ["preact", "uplot", "@fontsource-variable/inter"].map(
  (name) => `==== ${name}\n\n${readFileSync(`node_modules/${name}/LICENSE`, "utf8").trim()}\n`,
);

const files = new Map([
  ["index.html", readFileSync("src/signin/index.html")],
  ["favicon.svg", readFileSync("src/signin/favicon.svg")],
  ["licences.txt", Buffer.from(licences.join("\n"))],
]);
for (const file of outputFiles) files.set(basename(file.path), Buffer.from(file.contents));

if (process.argv.includes("--check")) {
  const present = readdirSync("dist");
  const listed = readFileSync("meson.build", "utf8");
  for (const name of new Set([...present, ...files.keys()])) {
    if (!present.includes(name) || !files.get(name)?.equals(readFileSync(`dist/${name}`))) {
      console.error(`lib/console/dist/${name} is not what the sources give: run \`npm run build\``);
      process.exitCode = 1;
    } else if (!listed.includes(`'dist/${name}'`)) {
      console.error(`lib/console/meson.build does not list dist/${name}`);
      process.exitCode = 1;
    }
  }
} else {
  rmSync("dist", { recursive: true, force: true });
  mkdirSync("dist");
  for (const [name, contents] of files) writeFileSync(`dist/${name}`, contents);
}
