import { existsSync } from "node:fs";
import { chromium } from "playwright-core";

/** The one in $CHROMIUM, or else on the PATH. It is kept from calling anything by itself. */
export function launch() {
  const onPath = (process.env.PATH ?? "").split(":").map((directory) => `${directory}/chromium`);
  const executablePath = process.env.CHROMIUM ?? onPath.find((path) => existsSync(path));
  if (!executablePath) throw new Error("no chromium on the PATH: install it, or set CHROMIUM");
  return chromium.launch({
    executablePath,
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-first-run",
      "--disable-background-networking",
      "--disable-component-update",
      "--disable-sync",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}
