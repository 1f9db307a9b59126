import { spawn, type ChildProcess, type SpawnOptions } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { setTimeout as pause } from "node:timers/promises";

/** Only a failure waits this long. */
export const patience = 30_000;

export const inSource = (path: string) => resolve(process.env.PERDURE_SOURCE ?? "", path);
export const inBuild = (path: string) => resolve(process.argv[3] ?? inSource("build"), path);

/** Repeats `check` until it does not throw. */
export async function eventually<T>(check: () => T | Promise<T>): Promise<T> {
  const deadline = Date.now() + patience;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
    await pause(40);
  }
}

const running = new Set<ChildProcess>();
process.on("exit", () => {
  for (const child of running) child.kill();
});

export class Process {
  /** Both of its streams. */
  output = "";
  readonly #child: ChildProcess;
  readonly #ended: Promise<unknown>;

  constructor(command: string, args: string[], options: SpawnOptions = {}) {
    const child = spawn(command, args, { ...options, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (data: Buffer) => (this.output += data.toString()));
    running.add(child);
    this.#child = child;
    this.#ended = once(child, "close")
      .catch((error: unknown) => (this.output += String(error)))
      .finally(() => running.delete(child));
  }

  prints(pattern: RegExp): Promise<string> {
    return eventually(() => {
      const found = pattern.exec(this.output);
      if (!found) throw new Error(`no ${String(pattern)} in:\n${this.output}`);
      return found[1] ?? found[0];
    });
  }

  /** Gives its exit status. */
  async wait() {
    await this.#ended;
    return this.#child.exitCode;
  }

  stop(signal: NodeJS.Signals = "SIGTERM") {
    this.#child.kill(signal);
    return this.wait();
  }
}
