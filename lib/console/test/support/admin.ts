import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { queryString, type Query } from "../../src/api/bytes";
import type { Answer, Resource } from "../../src/api/client";
import { parseAnswer, requestBody } from "../../src/api/json";
import type { Action, Outcome, RunState, Subject } from "../../src/api/types";
import { eventually } from "./processes";

/** A second client of the API, with which a test sees what the page has really done. */
export class Admin {
  constructor(
    readonly origin: string,
    readonly token: string,
  ) {}

  static at(directory: string, tokenFile = "admin.token") {
    const read = (name: string) => readFileSync(`${directory}/${name}`, "utf8").trim();
    return new Admin(new URL(read("admin.url")).origin, read(tokenFile));
  }

  static ofLink(link: string) {
    const { origin, hash } = new URL(link);
    return new Admin(origin, hash.replace("#token=", ""));
  }

  get link() {
    return `${this.origin}/#token=${this.token}`;
  }

  async #call(path: string, init: RequestInit = {}) {
    const headers = { Authorization: `Bearer ${this.token}`, "Content-Type": "application/json" };
    const response = await fetch(`${this.origin}/api/${path}`, { ...init, headers });
    const text = await response.text();
    assert.equal(response.status, 200, text);
    return parseAnswer(text);
  }

  async get<R extends Resource>(resource: R, query: Query = {}) {
    return (await this.#call(resource + queryString(query))) as Answer<R>;
  }

  async act(verb: Action["verb"], subject: Subject, kind: string, id: string) {
    const body = requestBody({ verb, items: [{ subject, kind, id }] });
    assert.deepEqual(
      ((await this.#call("actions", { method: "POST", body })) as Outcome).failures,
      [],
    );
  }

  /** These wait until it is so. */
  async hasStuck(subject: Subject, ids: string[]) {
    await eventually(async () => {
      const { items } = await this.get("stuck", { subject });
      assert.deepEqual(items.map(({ stuck }) => stuck.item.id).sort(), ids);
    });
  }

  hasRun(id: string, state: RunState) {
    return eventually(async () => {
      const run = await this.get("run", { kind: "checkout", id });
      assert.equal(run.state, state);
      return run;
    });
  }

  async hasAccount(id: string, cents: number, refunds = 0) {
    await eventually(async () => {
      const { state } = await this.get("actor", { kind: "account", id });
      assert.deepEqual(JSON.parse(state?.json ?? "null"), { cents, refunds });
    });
  }
}
