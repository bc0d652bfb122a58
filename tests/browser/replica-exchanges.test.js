/** The Python client replays the same file, and its test says how to read it. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import test from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import { NEXT_STATE, eventOf, isDone, publicWrite } from "../../service/wakeline/browser/writing/write.js";
import { bodyOf, cut, loaded, newName, replicaOf } from "./replicas.js";
import { DONE, begin, hasten, lines, refusal, scripted, value } from "./scripted.js";

const SCENARIOS = JSON.parse(
  readFileSync(new URL("../client/replica-exchanges.json", import.meta.url), "utf8"),
);
const FEEDS = { orders: "/orders/feed/", lines: "/lines/feed/" };
const CALLS = {
  create: (write, { feed, values, ...options }) => write.create(feed, values, options),
  update: (write, { feed, id, values, ...options }) => write.update(feed, id, values, options),
  delete: (write, { feed, id, ...options }) => write.delete(feed, id, options),
  call: (write, { method, path, body }) => write.call(method, path, body),
};

function answerTo(exchange) {
  if (exchange.parts)
    return (response) => begin(response).end(lines(exchange.parts) + (exchange.cut ? "" : DONE));
  return exchange.cut ? cut : value(exchange.status, exchange.body);
}

function asRecorded(request) {
  const body = bodyOf(request);
  if (body.calls) return { key: request.headers["idempotency-key"], batch: body };
  const tokenOf = (path) => new URLSearchParams(path.split("?")[1]).get("token");
  return {
    tokens: Object.fromEntries(Object.entries(body.feeds).map(([name, path]) => [name, tokenOf(path)])),
    ...(body.writes && { writes: body.writes }),
  };
}

function check(replica, step) {
  const sorted = (entries) => entries.toSorted((a, b) => a.id.localeCompare(b.id));
  for (const [name, expected] of Object.entries(step.shown ?? {})) {
    const entries = JSON.stringify(replica.feed(name).getSnapshot().entries, (_, each) => each ?? undefined);
    assert.deepEqual(sorted(JSON.parse(entries)), sorted(expected));
  }
  const { writes, complete } = replica.getSnapshot();
  const states = writes.map(({ key, state, error }) => [key, error ? `${state} ${error.code}` : state]);
  if (step.writes) assert.deepEqual(Object.fromEntries(states), step.writes);
  for (const [name, code] of Object.entries(step.errors ?? {})) {
    const { error } = replica.feed(name).getSnapshot();
    assert.equal(error && error !== replica.getSnapshot().error ? error.code : null, code);
  }
  if ("complete" in step) assert.equal(complete, step.complete);
}

for (const { name, steps } of SCENARIOS) {
  test(name, async (t) => {
    hasten(t);
    const [copy, madeUp, answers] = [newName(), {}, []];
    const bound = (recorded) =>
      JSON.parse(JSON.stringify(recorded).replace(/\$\w+/g, (name) => madeUp[name] ?? name));
    const server = await scripted(t, () => answers.shift() ?? refusal(400, "NOT_IN_THE_SCRIPT"));
    let replica = replicaOf(server, copy, FEEDS);
    const actions = {
      async sync({ exchanges, raises }) {
        answers.push(...exchanges.map(answerTo));
        assert.equal(await replica.sync().catch((error) => error.code ?? error.name), raises);
        const asked = exchanges.map(({ tokens, writes, key, batch }) =>
          tokens ? { tokens, ...(writes && { writes }) } : { key, batch },
        );
        assert.deepEqual(server.requests.splice(0).map(asRecorded), asked);
      },
      async write({ key, calls }) {
        madeUp[key] = await replica.write((write) => {
          for (const call of calls) madeUp[call.returns] = CALLS[call.do](write, bound(call));
        });
      },
      dismiss: ({ key }) => replica.dismiss(key),
      restart: async () => (replica = await loaded(replicaOf(server, copy, FEEDS))),
      wait({ days }) {
        const later = Date.now() + days * 86_400_000;
        t.mock.method(Date, "now", () => later);
      },
    };
    for (const step of steps) {
      await actions[step.do](bound(step));
      check(replica, bound(step));
    }
  });
}

const TABLE = JSON.parse(readFileSync(new URL("../client/write-states.json", import.meta.url), "utf8"));

test("a write goes through the same states as in the Python client", () => {
  assert.deepEqual(NEXT_STATE, TABLE.next);
  for (const [state, { shown_as: shownAs }] of Object.entries(TABLE.states)) {
    const write = { state, calls: [] };
    assert.equal(isDone(write) ? null : publicWrite(write).state, shownAs);
  }
});

test("each answer to a write is the same event as in the Python client", async (t) => {
  for (const { cut: isCut, status, code, details, event } of TABLE.answers) {
    const answer = isCut ? cut : value(status, code ? { code, message: code, details } : "A proxy's page");
    const client = new Client((await scripted(t, [answer])).url);
    assert.equal(eventOf(await client.call("POST", "/").catch((error) => error)), event, `${status} ${code}`);
  }
});
