import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, mkdirSync } from "node:fs";
import { Admin } from "./support/admin";
import { Process } from "./support/processes";
import { scenario, shows, type Scene } from "./support/scene";

const outputOf = (command: string, ...args: string[]) =>
  execFileSync(command, args, { encoding: "utf8" }).trim();

/** Gives its address, which is a unix socket. */
async function startPostgres(scene: Scene) {
  const programs = outputOf("pg_config", "--bindir");
  const cwd = `${scene.directory}/postgres`;
  mkdirSync(cwd, { mode: 0o700 });
  // PostgreSQL refuses to run as root.
  const user =
    process.getuid?.() === 0
      ? { uid: Number(outputOf("id", "-u", "nobody")), gid: Number(outputOf("id", "-g", "nobody")) }
      : undefined;
  if (user) {
    chmodSync(scene.directory, 0o711);
    chownSync(cwd, user.uid, user.gid);
  }
  const made = new Process(
    `${programs}/initdb`,
    ["--no-sync", "--username=perdure", "--auth=trust", "--locale=C", "--encoding=UTF8", "data"],
    { cwd, ...user },
  );
  assert.equal(await made.wait(), 0, made.output);
  const server = new Process(`${programs}/postgres`, ["-D", "data", "-h", "", "-k", cwd], {
    cwd,
    ...user,
  });
  await scene.adopt(server).prints(/ready to accept connections/);
  return `postgresql://perdure@/postgres?host=${cwd}`;
}

scenario(
  "one node's console shows all nodes and their partitions, and acts for them",
  async (scene) => {
    const journal = await startPostgres(scene);
    await scene.startTroubles(journal, "127.0.0.1:0", "north");
    await scene.startTroubles(journal, "127.0.0.1:0", "south");
    const admin = Admin.at(`${scene.directory}/south`);
    await scene.signIn(admin);
    await shows(scene.card("Nodes"), /north .*Up.* south \(this one\) .*Up/);
    await shows(scene.card("Partitions"), /(?<!\d)(\d+) of \1 are held/, "north", "south");
    await scene.page.locator(".partitions .holder-1").first().waitFor();

    await scene.visit("workflows?state=Waiting&kind=checkout&prefix=wait");
    await scene.confirm("Kill", scene.page.getByRole("group", { name: "All that match" }));
    for (const id of ["wait-1", "wait-2", "wait-3"]) await admin.hasRun(id, "Cancelled");
  },
);
