/** The Python client replays the same file. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

import { Client, Rejection } from "../../service/wakeline/browser/index.js";
import { hasten, held, refusal, scripted } from "./scripted.js";
import { AnyCopy } from "./stores.js";

const SCENARIOS = JSON.parse(readFileSync(new URL("../client/exchanges.json", import.meta.url), "utf8"));
const METHODS = { sync: "sync", next_window: "nextWindow", load_more: "loadMore" };

function replay({ status, headers, body, cut }) {
  return (response) => {
    response.writeHead(status, headers);
    if (cut) response.write(body, () => response.destroy());
    else response.end(body);
  };
}

for (const { name, options, steps } of SCENARIOS) {
  test(name, async (t) => {
    hasten(t);
    const answers = steps.flatMap(({ exchanges }) => exchanges.map(replay));
    const server = await scripted(t, () => answers.shift() ?? refusal(400, "NOT_IN_THE_SCRIPT"));
    const feed = new Client(server.url).feed("/feed/", { ...options, copy: new AnyCopy() });
    for (const step of steps) {
      const sent = server.requests.length;
      const outcome = await feed[METHODS[step.do]]().catch((error) =>
        error instanceof Rejection ? error.code : error,
      );

      assert.equal(outcome, step.raises ?? step.returns);
      assert.deepEqual(
        server.queries().slice(sent),
        step.exchanges.map(({ query }) => query),
      );
      assert.deepEqual(held(feed), step.copy);
      const { entries, more, total } = feed.getSnapshot();
      if (step.list) assert.deepEqual({ ids: entries.map(({ id }) => id), more, total }, step.list);
    }
  });
}
