import assert from "node:assert/strict";
import test from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import {
  bodyOf,
  both,
  following,
  ids,
  loaded,
  newName,
  replicaOf,
  row,
  section,
  several,
  until,
  withoutNulls,
} from "./replicas.js";
import { begin, hasten, lines, refusal, removed, scripted } from "./scripted.js";
import { AnyCopy, NOT_IN_SQLITE } from "./stores.js";

const failed = (feed, status, code) => [{ feed, status, error: { code, message: code } }];
const shown = (replica) => `${ids(replica.feed("orders"))} / ${ids(replica.feed("lines"))}`;
const stop = refusal(400, "STOP");

function everShown(replica) {
  const seen = new Set();
  replica.subscribe(() => seen.add(shown(replica)));
  return seen;
}

test("the first read shows as it arrives, and says that it is incomplete", async (t) => {
  const windows = several(
    [section("orders", [row("1")], "a", "window"), section("lines", [], "a", "window")],
    { consistent: false },
  );
  const server = await scripted(t, [windows, stop, both("b", { lines: [row("1a")] })]);
  const replica = replicaOf(server);
  await assert.rejects(replica.sync(), { code: "STOP" });
  assert.deepEqual([shown(replica), replica.getSnapshot().complete], ["1 / ", false]);

  await replica.sync();
  assert.deepEqual([shown(replica), replica.getSnapshot().complete], ["1 / 1a", true]);
  assert.deepEqual(bodyOf(server.requests[2]).feeds, {
    orders: "/orders/?token=a&limit=all",
    lines: "/lines/?token=a&limit=all",
  });
});

test("changes show only at a consistent reply, and those before it survive a restart (G12)", async (t) => {
  const server = await scripted(t, [
    both("a", { orders: [row("1")], lines: [row("1a")] }),
    both("b", { orders: [removed("1")], lines: [row("2a")], consistent: false }),
    stop,
    both("c", { orders: [row("2")], lines: [removed("1a")] }),
  ]);
  const name = newName();
  const first = replicaOf(server, name);
  await first.sync();
  await assert.rejects(first.sync(), { code: "STOP" });
  assert.equal(shown(first), "1 / 1a");
  const relaunched = await loaded(replicaOf(server, name));
  const seen = everShown(relaunched);
  await relaunched.sync();

  assert.deepEqual([...seen], ["1 / 1a", "2 / 2a"]);
  assert.match(bodyOf(server.requests[3]).feeds.lines, /token=b/);
});

test("after one feed's 410 all stay as they were, until the new copy is whole (G8)", async (t) => {
  const server = await scripted(t, [
    both("a", { orders: [row("1"), row("3")], lines: [row("1a")] }),
    several([failed("orders", 410, "TOKEN_EXPIRED"), section("lines", [removed("1a"), row("2a")], "b")], {
      consistent: false,
    }),
    several([section("orders", [row("2"), row("3")], "c", "window"), section("lines", [], "c")], {
      consistent: false,
    }),
    both("d"),
  ]);
  const replica = replicaOf(server);
  await replica.sync();
  const [seen, told] = [everShown(replica), []];
  replica
    .feed("orders")
    .subscribe(({ changed, removed }) => told.push(...changed.map(({ id }) => `+${id}`), ...removed));
  await replica.sync();

  assert.deepEqual([...seen], ["1,3 / 1a", "3,2 / 2a"]);
  assert.deepEqual(told, ["+2", "1"]);
  assert.equal(bodyOf(server.requests[2]).feeds.orders, "/orders/?limit=all");
});

test("a long reply that is cut goes on from the last token that a part followed", async (t) => {
  hasten(t);
  const parts = [...section("orders", [row("1")], "a", "window"), row("2"), { token: "b" }, row("3")];
  const server = await scripted(t, [(response) => begin(response).end(lines(parts)), both("c")]);
  const replica = replicaOf(server);
  await replica.sync();

  assert.equal(shown(replica), "1,2 / ");
  assert.match(bodyOf(server.requests[1]).feeds.orders, /token=b/);
});

test("a feed that fails midway loses its parts since its last token, and its 401 renews the credential", async (t) => {
  const half = [
    ...section("orders", [row("1")], "a").slice(0, -1),
    ...failed("orders", 401, "UNAUTHENTICATED"),
  ];
  const server = await scripted(t, [
    several([half, section("lines", [], "a")], { consistent: false }),
    both("b"),
  ]);
  const replica = replicaOf(server, newName(), undefined, {
    credential: ({ renew }) => (renew ? "new" : "old"),
  });
  await replica.sync();

  assert.equal(shown(replica), " / ");
  assert.deepEqual(
    server.requests.map(({ headers }) => headers.authorization),
    ["Bearer old", "Bearer new"],
  );
});

test("the copy outlives a change of the service's host, offline too", async (t) => {
  const name = newName();
  await replicaOf(await scripted(t, [both("a", { orders: [row("1")] })]), name).sync();
  const moved = await scripted(t, [both("b")]);
  const replica = await loaded(replicaOf(moved, name));
  assert.equal(shown(replica), "1 / ");

  await replica.sync();
  assert.match(bodyOf(moved.requests[0]).feeds.orders, /token=a/);
});

test("listeners get just what changed, and the other entries keep their identity", async (t) => {
  const server = await scripted(t, [
    both("a", { orders: [row("1"), row("2"), row("3")], lines: [row("1a")] }),
    both("b", { orders: [row("1", { VERSION: 2 }), removed("2"), removed("never held")] }),
  ]);
  const replica = replicaOf(server);
  await replica.sync();
  const [third, { entries }, told] = [
    replica.feed("orders").get("3"),
    replica.feed("lines").getSnapshot(),
    [],
  ];
  replica.subscribe((differences) => told.push(differences));
  await replica.sync();

  assert.deepEqual(withoutNulls(told.filter(({ orders }) => orders.changed.length)), [
    { orders: { changed: [{ id: "1", VERSION: 2 }], removed: ["2"] }, lines: { changed: [], removed: [] } },
  ]);
  assert.equal(replica.feed("orders").get("3"), third);
  assert.equal(replica.feed("lines").getSnapshot().entries, entries);
});

test("all who follow a replica or its feeds share one request", async (t) => {
  const server = await scripted(t, [both("a")]);
  const replica = replicaOf(server);
  const [leave] = [replica, replica.feed("orders"), replica.feed("lines")].map((each) => following(t, each));
  await server.asked(2);
  await leave();
  await until(replica, () => replica.getSnapshot().status === "live");

  assert.deepEqual(
    server.requests.map((request) => bodyOf(request).wait),
    [undefined, 25],
  );
});

test("a wrong name or copy is refused with the remedy", () => {
  const client = new Client("http://127.0.0.1");
  const feeds = { orders: "/orders/" };

  assert.throws(() => client.replica("shop", feeds), /IndexedDbCopy or a MemoryCopy/);
  assert.throws(() => client.replica(new AnyCopy(), {}), /needs a feed/);
  assert.throws(
    () => client.replica(new AnyCopy(), feeds, { writes: { order: "/orders/" } }),
    /It has orders/,
  );
  assert.throws(() => client.replica(new AnyCopy(), feeds).feed("toString"), /no feed named toString/);
});

test("a large copy is stored and loaded whole, though in slices", NOT_IN_SQLITE, async (t) => {
  const orders = Array.from({ length: 4001 }, (_, number) => row(`${number}`));
  const [server, name] = [await scripted(t, [both("a", { orders, lines: [row("1a")] })]), newName()];
  await replicaOf(server, name).sync();
  const getAll = t.mock.method(IDBObjectStore.prototype, "getAll");
  const relaunched = await loaded(replicaOf(server, name));

  assert.deepEqual([ids(relaunched.feed("orders")).length, ids(relaunched.feed("lines"))], [4001, ["1a"]]);
  assert.equal(Math.max(...getAll.mock.calls.map(({ result }) => result.result.length)), 2000);
});
