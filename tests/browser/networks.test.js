import assert from "node:assert/strict";
import test from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import {
  DONE,
  begin,
  changes,
  entry,
  followFor,
  gone,
  hasten,
  held,
  lines,
  refusal,
  removed,
  scripted,
  window,
} from "./scripted.js";
import { AnyCopy } from "./stores.js";

const [a, b, c] = ["a", "b", "c"].map((id) => entry(id));
const CHANGES = { "wakeline-phase": "changes", "wakeline-limit": "9" };
const tokens = (server) => server.queries().map(({ token }) => token);

function assertBacksOff(pauses) {
  assert.ok(pauses.length > 1);
  for (const [index, ms] of pauses.entries())
    assert.ok(ms >= Math.min(125 * 2 ** index, 15_000), `${pauses}`);
}

test("a reply cut between any two parts leaves no trace, and is asked for again (G10)", async (t) => {
  hasten(t);
  const parts = [removed("a"), b, { token: "cut" }];
  const endings = [(response) => response.destroy(), (response) => response.end()];
  for (const [sent, end] of [0, 1, 2, 3].flatMap((sent) => endings.map((end) => [sent, end]))) {
    const cut = (response) =>
      begin(response, CHANGES).write(` ${lines(parts.slice(0, sent))}`, () => end(response));
    const server = await scripted(t, [window([a], "1"), cut, changes([c], "2")]);
    const feed = new Client(server.url).feed("/feed/");
    await feed.sync();

    assert.deepEqual(held(feed), ["a@1", "c@1"]);
    assert.deepEqual(tokens(server), [undefined, "1", "1"]);
  }
});

test("a read that is stopped between two parts leaves the copy and its token in step", async (t) => {
  const stopping = new AbortController();
  const half = (response) => begin(response, CHANGES).write(lines([removed("a")]), () => stopping.abort());
  const server = await scripted(t, [window([a], "1"), half, changes([], "2")]);
  const [client, copy] = [new Client(server.url), new AnyCopy()];
  await assert.rejects(client.feed("/feed/", { copy }).sync(stopping), { name: "AbortError" });
  const relaunched = client.feed("/feed/", { copy });
  await relaunched.sync();

  assert.deepEqual(held(relaunched), ["a@1"]);
  assert.deepEqual(tokens(server), [undefined, "1", "1"]);
});

test("a failed reply, one with no token and a network's sign-in page are asked for again", async (t) => {
  hasten(t);
  const server = await scripted(t, [
    (response) => begin(response, CHANGES).end(`${lines([b])}{"error":"away","code":"UNAVAILABLE"}\n`),
    (response) => begin(response, CHANGES).end(lines([b]) + DONE),
    (response) => response.writeHead(200, { "content-type": "text/html" }).end("<h1>Hotel</h1>"),
    (response) => response.writeHead(502).end("Bad Gateway"),
    window([a], "1"),
    changes([], "2"),
  ]);
  const feed = new Client(server.url).feed("/feed/");
  await feed.sync();

  assert.deepEqual(held(feed), ["a@1"]);
});

test("a connection that goes silent is given up", async (t) => {
  hasten(t, "browser/", 20);
  const server = await scripted(t, () => (response) => begin(response, CHANGES).write(lines([a])));

  await assert.rejects(new Client(server.url).feed("/feed/").sync(), /gone silent/);
});

test("follow outlasts an outage, backing off with jitter up to a ceiling", async (t) => {
  const pauses = hasten(t);
  const server = await scripted(
    t,
    Array(12).fill((response) => response.destroy()),
  );
  const { status, error } = await followFor(new Client(server.url).feed("/feed/"), server, 13);

  assert.deepEqual([status, error.name], ["retrying", "ConnectionLost"]);
  assertBacksOff(pauses);
  assert.ok(Math.max(...pauses) <= 30_000);
  assert.equal(new Set(pauses).size, 12);
});

test("retry-after is honoured, as seconds or as a date", async (t) => {
  const pauses = hasten(t);
  const inAnHour = new Date(Date.now() + 3_600_000).toUTCString();
  const server = await scripted(t, [
    refusal(503, "UNAVAILABLE", { "retry-after": "7" }),
    refusal(429, "SLOW_DOWN", { "retry-after": inAnHour }),
    changes([], "1"),
  ]);
  await new Client(server.url).feed("/feed/").sync();

  assert.ok(pauses[0] >= 7000 && pauses[1] >= 3_500_000, `${pauses}`);
});

test("sync gives up after five attempts, and at once on a refusal", async (t) => {
  hasten(t);
  for (const [status, code, attempts] of [
    [503, "UNAVAILABLE", 5],
    [400, "TOKEN_MISMATCH", 1],
    [403, "FORBIDDEN", 1],
  ]) {
    const server = await scripted(t, () => refusal(status, code));
    await assert.rejects(new Client(server.url).feed("/feed/").sync(), { code, status });
    assert.equal(server.requests.length, attempts);
  }
});

test("a refused credential is renewed, once", async (t) => {
  const server = await scripted(t, ({ headers }) =>
    headers.authorization === "Bearer new" ? changes([], "1") : refusal(401, "UNAUTHENTICATED"),
  );
  await new Client(server.url, { credential: async ({ renew }) => (renew ? "new" : "old") })
    .feed("/feed/")
    .sync();
  const hopeless = new Client(server.url, { credential: () => "old" }).feed("/feed/");

  await assert.rejects(hopeless.sync(), { code: "UNAUTHENTICATED" });
  assert.deepEqual(
    server.requests.map(({ headers }) => headers.authorization.slice(7)),
    ["old", "new", "old", "old"],
  );
});

test("after 410 the old copy stays readable until the new one is whole (G8)", async (t) => {
  const pauses = hasten(t);
  const server = await scripted(t, [
    window([entry("a", 9)], "1"),
    changes([], "2"),
    gone,
    window([a, b], "3"),
    window([c], "4"),
    changes([removed("b")], "5"),
  ]);
  const feed = new Client(server.url).feed("/feed/");
  await feed.sync();
  const seen = new Set();
  feed.subscribe(() => seen.add(held(feed).join()));
  await feed.nextWindow();

  assert.deepEqual([...seen], ["a@9", "a@1,c@1"]);
  assert.deepEqual(tokens(server), [undefined, "1", "2", undefined, "3", "4"]);
  assert.deepEqual(pauses, []);
});

test("behind a caching proxy an expired token costs one 410", async (t) => {
  let refusals = 0;
  const server = await scripted(t, ({ query, headers }) => {
    if (query.token === "expired") return (refusals++, gone);
    if (query.token) return changes([], "3");
    return refusals && headers["cache-control"] === "no-cache" ? window([b], "2") : window([a], "expired");
  });
  const feed = new Client(server.url).feed("/feed/");
  await feed.sync();

  assert.deepEqual([refusals, held(feed)], [1, ["b@1"]]);
});

test("tokens that keep expiring, from a stubborn cache or a slow first read, never make a tight loop", async (t) => {
  const pauses = hasten(t);
  const server = await scripted(t, ({ query }) => (query.token ? gone : window([a, b], "expired")));
  await followFor(new Client(server.url).feed("/feed/"), server, 15);

  assert.equal(pauses.length, 6);
  assertBacksOff(pauses);
  await assert.rejects(new Client(server.url).feed("/feed/").sync(), { code: "TOKEN_EXPIRED" });
});

test("a wait that is answered at once with nothing is paced", async (t) => {
  const pauses = hasten(t);
  t.mock.method(performance, "now", () => 0);
  const server = await scripted(t, Array(4).fill(changes([], "1")));
  await followFor(new Client(server.url).feed("/feed/"), server, 5);

  assert.deepEqual(pauses, [1000, 1000, 1000]);
});

test("a cache that ignores the query never makes a tight loop", async (t) => {
  const pauses = hasten(t);
  const server = await scripted(t, () => window([a, b], "1"));

  await assert.rejects(new Client(server.url).feed("/feed/").sync(), /must not ignore the query/);
  assertBacksOff(pauses);
});

test("a feed that has worked outlasts any 5xx and a route that is missing, and says why", async (t) => {
  hasten(t);
  const proxy = (status) => (response) => response.writeHead(status).end();
  const server = await scripted(t, [
    proxy(404),
    changes([a], "1"),
    proxy(521),
    proxy(404),
    refusal(404, "NOT_FOUND"),
  ]);
  const feed = new Client(server.url).feed("/feed/");
  await assert.rejects(feed.follow(), { code: "HTTP_404" });
  const { status, error } = await followFor(feed, server, 6);

  assert.deepEqual([status, error.code], ["retrying", "NOT_FOUND"]);
});
