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
  held,
  lines,
  removed,
  scripted,
  window,
} from "./scripted.js";
import { AnyCopy } from "./stores.js";

const [a, b, c] = ["a", "b", "c"].map((id) => entry(id));

test("sync reads windows, then changes, until a short reply of changes (G3, G10)", async (t) => {
  const server = await scripted(t, [
    window([a, b], "1"),
    window([c], "2"),
    changes([entry("a", 2), removed("b")], "3"),
    changes([], "4"),
  ]);
  const feed = new Client(server.url).feed("/feed/", { limit: 2 });
  await feed.sync();

  assert.deepEqual(held(feed), ["a@2", "c@1"]);
  assert.deepEqual(
    server.queries().map(({ token }) => token),
    [undefined, "1", "2", "3"],
  );
});

test("the higher VERSION wins, and an equal one replaces (G7)", async (t) => {
  const widened = { entry: { id: "b", VERSION: 1, note: "added" } };
  const server = await scripted(t, [
    window([entry("a", 5), b], "1"),
    changes([entry("a", 4), widened], "2"),
    changes([], "3"),
  ]);
  const feed = new Client(server.url).feed("/feed/");
  await feed.sync();

  assert.deepEqual(feed.getSnapshot().entries, [{ id: "a", VERSION: 5 }, widened.entry]);
});

test("nextWindow reads one window and says whether there may be another", async (t) => {
  const server = await scripted(t, [window([a, b], "1"), window([c], "2")]);
  const feed = new Client(server.url).feed("/feed/");

  assert.equal(await feed.nextWindow(), true);
  assert.deepEqual(held(feed), ["a@1", "b@1"]);
  assert.equal(await feed.nextWindow(), false);
  assert.equal(server.requests.length, 2);
});

test("stop is sent only with a request that has no token", async (t) => {
  const server = await scripted(t, [window([a, b], "1"), gone, window([b, c], "2"), changes([], "3")]);
  const sort = "CREATED:desc";
  const feed = new Client(server.url).feed("/feed/", { sort, stop: true });

  assert.equal(await feed.nextWindow(), false);
  await feed.sync();
  const first = { sort, stop: "true" };
  assert.deepEqual(server.queries(), [first, { sort, token: "1" }, first, { sort, token: "2" }]);
});

test("a trailing slash names the same feed, and a token in its URL is refused", async (t) => {
  const server = await scripted(t, [window([a], "1"), changes([], "2")]);
  const [client, copy] = [new Client(server.url), new AnyCopy()];
  await client.feed("/feed/", { copy }).sync();

  assert.deepEqual(held(client.feed("/feed", { copy })), ["a@1"]);
  assert.throws(() => client.feed("/feed/?token=2"), /Take token out/);
});

test("follow waits only once it has caught up, and an abort closes the connection", async (t) => {
  const server = await scripted(t, [
    window([a], "1"),
    changes([], "2"),
    changes([b, c], "3"),
    changes([], "4"),
  ]);
  const feed = new Client(server.url).feed("/feed/");
  const { status } = await followFor(feed, server, 5);

  await server.requests[4].closed;
  assert.deepEqual(
    server.queries().map(({ wait }) => wait),
    [undefined, undefined, "25", undefined, "25"],
  );
  assert.deepEqual([status, feed.getSnapshot().status], ["live", "idle"]);
  assert.deepEqual(held(feed), ["a@1", "b@1", "c@1"]);
});

test("a wait that another read has overtaken is dropped", async (t) => {
  const late = [];
  const server = await scripted(t, [
    window([a], "1"),
    changes([], "2"),
    (response) => late.push(response),
    changes([removed("a")], "4"),
  ]);
  const feed = new Client(server.url).feed("/feed/");
  const following = followFor(feed, server, 5);
  await server.asked(3);
  await feed.sync();
  changes([entry("a", 2)], "3")(late[0]);
  await following;

  assert.deepEqual(held(feed), []);
  assert.equal(server.requests[4].query.token, "4");
});

test("a copy is resumed under another limit, and not under another URL or query", async (t) => {
  const answer = ({ query }) => (query.token ? changes([], "2") : window([a], "1"));
  const [server, other] = [await scripted(t, answer), await scripted(t, answer)];
  for (const [target, path, options, resumed] of [
    [server, "/feed/", { limit: 7 }, true],
    [server, "/feed/", { criteria: "status==open" }, false],
    [server, "/feed/", { sort: "id:desc" }, false],
    [server, "/feed/", { stop: true }, false],
    [server, "/other/", {}, false],
    [other, "/feed/", {}, false],
  ]) {
    const copy = new AnyCopy();
    await new Client(server.url).feed("/feed/", { copy }).sync();
    const feed = new Client(target.url).feed(path, { copy, ...options });
    assert.deepEqual(held(feed), resumed ? ["a@1"] : []);
    const sent = target.requests.length;
    await feed.sync();
    assert.equal(target.requests[sent].query.token, resumed ? "2" : undefined);
  }
});

test("two feeds that share a copy are told so instead of overwriting each other", async (t) => {
  const server = await scripted(t, ({ query }) => (query.token ? changes([], "2") : window([a], "1")));
  const [client, copy] = [new Client(server.url), new AnyCopy()];
  const outcomes = await Promise.allSettled(
    ["/one/", "/two/"].map((path) => client.feed(path, { copy }).sync()),
  );

  assert.deepEqual(outcomes.map(({ status }) => status).sort(), ["fulfilled", "rejected"]);
  assert.match(outcomes.find(({ reason }) => reason).reason.message, /a copy of its own/);
});

test("subscribe and getSnapshot work detached, and keep their identity until something changes", async (t) => {
  const server = await scripted(t, [window([a], "1"), changes([], "2"), changes([], "3"), changes([b], "4")]);
  const feed = new Client(server.url).feed("/feed/");
  const { subscribe, getSnapshot } = feed;
  const empty = getSnapshot();
  const seen = [];
  const unsubscribe = subscribe(() => seen.push(getSnapshot()));
  await feed.sync();
  const first = getSnapshot();

  assert.equal(getSnapshot(), first);
  assert.equal(seen.at(-1), first);
  assert.deepEqual(empty.entries, []);
  assert.equal(first.downloadedBytes, (lines([a, { token: "1" }, { token: "2" }]) + DONE + DONE).length);
  await feed.sync();
  assert.equal(getSnapshot().entries, first.entries);

  unsubscribe();
  const calls = seen.length;
  await feed.sync();
  assert.equal(seen.length, calls);
  assert.deepEqual(held(feed), ["a@1", "b@1"]);
});

test("a route that is not a feed with ids fails at once, with the remedy", async (t) => {
  const server = await scripted(t, [
    window([{ entry: { name: "no id" } }], "1"),
    (response) => begin(response).end(lines([{ token: "1" }]) + DONE),
  ]);
  const feed = new Client(server.url).feed("/feed/");

  await assert.rejects(feed.follow(), /id in its io:output/);
  assert.equal(feed.getSnapshot().status, "failed");
  await assert.rejects(feed.follow(), /wakeline-phase/);
});
