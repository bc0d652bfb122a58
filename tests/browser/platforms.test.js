/** Where there is less than a browser has, as in React Native. */

import assert from "node:assert/strict";
import test from "node:test";

import { Client, MemoryCopy } from "../../service/wakeline/browser/index.js";
import { batches, both, ids, results, row, states, until } from "./replicas.js";
import { hasten, scripted, value } from "./scripted.js";

/** It cannot stream, and follows every redirect. */
async function wholeFetch(url, { method, headers, body, signal }) {
  const response = await fetch(url, { method, headers, body, signal });
  const text = await response.text();
  const { ok, status } = response;
  return {
    ok,
    status,
    url: response.url,
    headers: response.headers,
    text: async () => text,
    json: async () => JSON.parse(text),
  };
}

function remove(t, holder, name) {
  const kept = Object.getOwnPropertyDescriptor(holder, name);
  Object.defineProperty(holder, name, { value: undefined, configurable: true });
  t.after(() => Object.defineProperty(holder, name, kept));
}

const redirect = (status, location) => (response) => response.writeHead(status, { location }).end();

test("a replica follows and writes without crypto, channels, IndexedDB, throwIfAborted or streams", async (t) => {
  const server = await scripted(t, [
    both("a"),
    undefined,
    results({ id: "1" }),
    results({ id: "2" }),
    both("b", { orders: [row("1"), row("2")] }),
  ]);
  await fetch("data:,Loads Node's own fetch, which needs some of them.");
  for (const name of ["crypto", "BroadcastChannel", "indexedDB"]) remove(t, globalThis, name);
  remove(t, AbortSignal.prototype, "throwIfAborted");
  t.mock.method(Math, "random", () => 0.5);
  const paths = { orders: "/orders/", lines: "/lines/" };
  const replica = new Client(server.url, { fetch: wholeFetch }).replica(new MemoryCopy(), paths, {
    writes: paths,
  });
  const open = new AbortController();
  const ended = replica.follow(open);
  await server.asked(2);
  await Promise.all([1, 2].map(() => replica.write((write) => write.create("orders", {}))));
  await until(replica, () => !states(replica).length);
  open.abort();
  await ended;

  assert.deepEqual(ids(replica.feed("orders")), ["1", "2"]);
  assert.equal(new Set(batches(server).map(({ headers }) => headers["idempotency-key"])).size, 2);
});

test("a reply that cannot be streamed gets more time at each attempt", async (t) => {
  const timers = hasten(t, "browser/", 20);
  const server = await scripted(t, []);
  await assert.rejects(new Client(server.url, { fetch: wholeFetch }).feed("/feed/").sync(), /gone silent/);

  assert.deepEqual(
    timers.filter((ms) => ms >= 60_000).map((ms) => ms / 60_000),
    [1, 2, 4, 8, 16],
  );
});

test("what is missing is named at the start", (t) => {
  remove(t, globalThis, "fetch");
  assert.throws(() => new Client("http://127.0.0.1"), /Pass one, as in new Client/);
  remove(t, globalThis, "atob");
  assert.throws(() => new Client("http://127.0.0.1", { fetch: wholeFetch }), /needs atob/);
});

test("a redirect of a write is an error that names the address, unless it keeps method and origin", async (t) => {
  const answered = ({ method }) =>
    value(200, { method }, method === "GET" ? {} : { "wakeline-method": method });
  const elsewhere = await scripted(t, answered);
  const server = await scripted(t, (request) => {
    const { status, to } = request.query;
    return status ? redirect(Number(status), to) : answered(request);
  });
  for (const options of [{}, { fetch: wholeFetch }]) {
    const post = (status, to) =>
      new Client(server.url, options).call("POST", `/old?${new URLSearchParams({ status, to })}`, {
        body: {},
      });
    for (const status of [307, 308]) assert.deepEqual(await post(status, "/new"), { method: "POST" });
    for (const status of [301, 302, 303])
      await assert.rejects(post(status, "/new"), { details: { location: `${server.url}/new` } });
    await assert.rejects(post(307, elsewhere.url), new RegExp(`redirects to ${elsewhere.url}`));
    if (!options.fetch) assert.deepEqual(elsewhere.requests, []);
  }
});
