import assert from "node:assert/strict";
import test from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import { bodyOf, both, following, ids, newName, replicaOf, row, until } from "./replicas.js";
import { DONE, begin, lines, refusal, removed, scripted } from "./scripted.js";
import { AnyCopy } from "./stores.js";

const list = (order, more, count) => ({ list: { ids: [...order], more, count } });
const reply = (parts, token) => (response) =>
  begin(response, { "wakeline-phase": "changes" }).end(lines([...parts, { token }]) + DONE);
const FIRST = reply([row("a"), row("b"), list("ba", true, 9)], "1");
const LISTED = { orders: "/orders/?top=2", lines: "/lines/" };

test("a list is in the service's order, which may change alone", async (t) => {
  const server = await scripted(t, [
    FIRST,
    reply([list("ab", true, 8)], "2"),
    reply([row("a", { VERSION: 2 })], "3"),
  ]);
  const feed = new Client(server.url).feed("/feed/", { top: 2, count: true });
  const seen = [];
  for (const _ of [1, 2, 3]) {
    await feed.sync();
    seen.push([ids(feed).join(""), feed.getSnapshot().more, feed.getSnapshot().total]);
  }

  assert.deepEqual(seen, [
    ["ba", true, 9],
    ["ab", true, 8],
    ["ab", true, 8],
  ]);
  assert.deepEqual(server.queries()[1], { top: "2", count: "true", token: "1" });
});

test("loadMore ends a wait and grows the list, and one that is refused leaves it following", async (t) => {
  const tooMany = refusal(400, "GENERAL_INVALID_INPUT");
  const server = await scripted(t, [
    FIRST,
    undefined,
    reply([row("c"), list("bac", false)], "2"),
    undefined,
    tooMany,
  ]);
  const feed = new Client(server.url).feed("/feed/", { top: 2 });
  following(t, feed);
  await server.asked(2);
  assert.deepEqual(await Promise.all([feed.loadMore(), feed.loadMore()]), [false, false]);
  await server.asked(4);
  await assert.rejects(feed.loadMore(5000), { status: 400 });
  await server.asked(6);

  assert.deepEqual(ids(feed), ["b", "a", "c"]);
  assert.deepEqual(
    server.queries().map(({ top }) => top),
    ["2", "2", "4", "4", "5004", "4"],
  );
  await assert.rejects(feed.loadMore(0), /whole number above 0/);
  await assert.rejects(new Client(server.url).feed("/feed/").loadMore(), /Give the feed a top/);
});

test("in a replica a list moves with the other feeds, and has queued entities first", async (t) => {
  const server = await scripted(t, [
    both("1", { orders: [row("a"), row("b"), list("ba", true)] }),
    both("2", { orders: [row("c"), removed("a"), list("cb", true)], consistent: false }),
    refusal(400, "STOP"),
  ]);
  const replica = replicaOf(server, newName(), LISTED);
  await replica.sync();
  await assert.rejects(replica.sync(), { code: "STOP" });
  await replica.write((write) => (write.create("orders", { order_id: 7 }), write.delete("orders", "b")));

  assert.deepEqual(ids(replica.feed("orders")), ["7", "a"]);
});

test("a list that one tab has grown is not shrunk by another", async (t) => {
  const server = await scripted(t, [both("1", { orders: [list("", true)] }), both("2"), both("3")]);
  const [one, other] = Array(2)
    .fill(newName())
    .map((name) => replicaOf(server, name, LISTED));
  await one.sync();
  await one.feed("orders").loadMore(3);
  following(t, other);
  await until(other, () => other.getSnapshot().status === "live");

  assert.equal(bodyOf(server.requests[2]).feeds.orders, "/orders/?top=5&token=2");
});

test("turning a page keeps the token, and a stored page is not passed off as another", async (t) => {
  const server = await scripted(t, [
    FIRST,
    reply([row("c"), removed("a"), removed("b"), list("c", false, 9)], "2"),
  ]);
  const [client, copy] = [new Client(server.url), new AnyCopy()];
  const feed = client.feed("/feed/", { copy, top: 2, search: "two words" });
  await feed.sync();
  await feed.turnTo(8);
  assert.deepEqual([ids(feed), feed.getSnapshot().offset], [["c"], 8]);
  assert.deepEqual(server.queries()[1], { search: "two words", top: "2", offset: "8", token: "1" });

  const { offset, complete } = client
    .feed("/feed/", { copy, top: 2, offset: 4, search: "two words" })
    .getSnapshot();
  assert.deepEqual([offset, complete], [8, false]);
  assert.throws(() => client.feed("/feed/", { offset: 2 }), /Give top beside offset/);
});

test("a list of no entries is a live count", async (t) => {
  const server = await scripted(t, [reply([list("", true, 9)], "1")]);
  const feed = new Client(server.url).feed("/feed/", { top: 0, count: true });
  await feed.sync();

  assert.deepEqual([feed.getSnapshot().total, server.queries()], [9, [{ top: "0", count: "true" }]]);
});
