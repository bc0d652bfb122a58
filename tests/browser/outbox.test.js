import assert from "node:assert/strict";
import test from "node:test";

import { MemoryDraft } from "../../service/wakeline/browser/stores/copy.js";
import { Client } from "../../service/wakeline/browser/index.js";
import {
  batches,
  bodyOf,
  both,
  cut,
  following,
  ids,
  loaded,
  newName,
  refusedCall,
  replicaOf,
  results,
  row,
  section,
  several,
  states,
  until,
  withoutNulls,
} from "./replicas.js";
import { hasten, refusal, scripted } from "./scripted.js";
import { AnyCopy, NOT_IN_SQLITE } from "./stores.js";

const FIRST = both("a", { orders: [row("1", { order_id: 1, note: "old", price: 1 })] });
const DAY_MS = 86_400_000;
const paths = (server) => server.requests.slice(1).map(({ path }) => path.split("/").at(-1));
const annotate = (replica, note) => replica.write((write) => write.update("orders", 1, { note }));

async function synced(t, answers, name) {
  hasten(t);
  const server = await scripted(t, [FIRST, ...answers]);
  const replica = replicaOf(server, name);
  await replica.sync();
  return { server, replica, orders: replica.feed("orders"), lines: replica.feed("lines") };
}

test("an order and its line show at once, go as one batch, and never flicker or double (G15)", async (t) => {
  const { server, replica, orders, lines } = await synced(t, [
    cut,
    results({ id: "2", order_id: 2 }, { id: "2a" }),
    both("b", { orders: [row("2", { order_id: 2 })], consistent: false }),
    both("c", { lines: [row("2a", { order_id: 2 })] }),
  ]);
  let order;
  const key = await replica.write((write) => {
    order = write.create("orders", { note: "new" }, { show: { status: "pending" } });
    write.create("lines", { order_id: order, product: "tea" });
  });
  assert.deepEqual(orders.get(order), { id: order, order_id: order, note: "new", status: "pending" });
  const seen = new Set();
  replica.subscribe(() => {
    const joined = lines
      .getSnapshot()
      .entries.filter(({ order_id }) => orders.get(order).order_id === order_id);
    seen.add(`${ids(orders).length} orders, ${ids(lines).length} line, ${joined.length} joined`);
  });
  await replica.sync();

  assert.deepEqual([...seen], ["2 orders, 1 line, 1 joined"]);
  assert.deepEqual(paths(server), ["batch", "batch", "feeds", "feeds"]);
  assert.deepEqual(
    batches(server).map(({ headers }) => headers["idempotency-key"]),
    [key, key],
  );
  assert.deepEqual(bodyOf(batches(server)[1]), {
    caller: "ann",
    calls: [
      { method: "POST", path: "/orders/", body: { note: "new" } },
      { method: "POST", path: "/lines/", body: { product: "tea" }, use: { order_id: [0, "order_id"] } },
    ],
  });
  assert.deepEqual([states(replica), withoutNulls(orders.get(order))], [[], row("2", { order_id: 2 }).entry]);
});

test("writes outlive a restart, keep their order, and get the keys that earlier ones were given", async (t) => {
  const name = newName();
  const { server, replica } = await synced(
    t,
    [both("b"), results({ id: "7" }), results({}, {}, {}), both("c")],
    name,
  );
  let order;
  await replica.write((write) => void (order = write.create("orders", {})));
  await replica.write((write) => {
    write.create("lines", { order_id: order });
    write.update("orders", order, { note: "new:not a temporary id" });
    write.call("POST", `/orders/${order}/approval/`);
  });
  const relaunched = await loaded(replicaOf(server, name));
  assert.equal(relaunched.feed("orders").get(order).note, "new:not a temporary id");
  await relaunched.sync();

  assert.deepEqual(bodyOf(batches(server)[1]).calls, [
    { method: "POST", path: "/lines/", body: { order_id: 7 } },
    { method: "PATCH", path: "/orders/7/", body: { note: "new:not a temporary id" } },
    { method: "POST", path: "/orders/7/approval/" },
  ]);
});

test("a refused write is undone, kept with its reason, and blocks no later one of the same property", async (t) => {
  const { server, replica, orders } = await synced(t, [
    refusedCall(422, "CONSTRAINT_VIOLATION"),
    results({}),
    both("b"),
  ]);
  const [bad] = await Promise.all(
    [-5, 6].map((price) => replica.write((write) => write.update("orders", "1", { price }))),
  );
  await replica.sync();

  assert.deepEqual(
    batches(server).map((request) => bodyOf(request).calls[0].expect),
    [{ price: 1 }, { price: 1 }],
  );
  assert.deepEqual([states(replica), orders.get("1").price], [["CONSTRAINT_VIOLATION"], 1]);
  await replica.dismiss(bad);
  assert.deepEqual(states(replica), []);
});

test("the lines of a refused order go in the same step, and are handed back unsent", async (t) => {
  const { server, replica, orders, lines } = await synced(t, [refusedCall(403, "FORBIDDEN"), both("b")]);
  let order;
  await replica.write((write) => void (order = write.create("orders", {})));
  await replica.write((write) => write.create("lines", { order_id: order }));
  const seen = new Set();
  replica.subscribe(() => seen.add(`${ids(orders).length} ${ids(lines).length}`));
  await replica.sync();

  assert.deepEqual(
    [[...seen], states(replica), batches(server).length],
    [["2 1", "1 0"], ["FORBIDDEN", "UNRESOLVED_ID"], 1],
  );
});

test("a 401 pauses the outbox while reading goes on", async (t) => {
  const { replica, orders } = await synced(t, [
    refusal(401, "UNAUTHENTICATED"),
    both("b", { orders: [row("2")] }),
    results({}),
    both("c"),
  ]);
  await annotate(replica, "new");
  await assert.rejects(replica.sync(), { status: 401 });
  assert.deepEqual([states(replica), ids(orders), orders.get("1").note], [["queued"], ["1", "2"], "new"]);

  await replica.sync();
  assert.deepEqual(states(replica), []);
});

test("an answer that is not about the write is no refusal", async (t) => {
  const page = (status) => (response) =>
    response.writeHead(status, { "content-type": "text/html" }).end("<h1>No</h1>");
  const { server, replica } = await synced(t, [
    ...[page(200), page(521)],
    ...[page(403), both("b"), refusal(404, "NOT_FOUND"), both("c"), refusal(503, "UNAVAILABLE"), both("d")],
    ...[results({}), both("e")],
  ]);
  await annotate(replica, "new");
  const seen = new Set();
  replica.subscribe(() => seen.add(`${states(replica)}`));
  following(t, replica);
  await server.asked(12);

  assert.deepEqual([...seen], ["queued", "applied", ""]);
});

test("one user's writes are neither shown nor sent as another's, and wait for their return", async (t) => {
  const name = newName();
  const { server, replica } = await synced(
    t,
    [
      both("b", { caller: "bob" }),
      both("b", { caller: "bob" }),
      both("c"),
      both("c"),
      results({}),
      both("d"),
    ],
    name,
  );
  await annotate(replica, "ann's");
  const bobs = replicaOf(server, name);
  await bobs.sync();
  assert.deepEqual([states(bobs), ids(bobs.feed("orders")), batches(server)], [[], [], []]);

  await replicaOf(server, name).sync();
  assert.deepEqual(
    batches(server).map((request) => bodyOf(request).caller),
    ["ann"],
  );
});

test("a write that was sent longer ago than keys are kept is uncertain; one that only waited is sent", async (t) => {
  const { server, replica } = await synced(t, [...Array(5).fill(cut), both("b"), results({}), both("c")]);
  await annotate(replica, "sent");
  await replica.write((write) => write.delete("orders", 1));
  await assert.rejects(replica.sync(), { name: "ConnectionLost" });
  const later = Date.now() + 31 * DAY_MS;
  t.mock.method(Date, "now", () => later);
  await replica.sync();

  assert.deepEqual(
    replica.getSnapshot().writes.map(({ state }) => state),
    ["uncertain"],
  );
  assert.equal(bodyOf(batches(server)[5]).calls[0].method, "DELETE");
});

test("a 403 that answers a second sending leaves the write uncertain", async (t) => {
  const { replica } = await synced(t, [cut, refusedCall(403, "FORBIDDEN"), both("b")]);
  await annotate(replica, "new");
  await replica.sync();

  assert.equal(replica.getSnapshot().writes[0].state, "uncertain");
});

test("a write ends a wait, and the read after it does not wait", async (t) => {
  const { server, replica } = await synced(t, [both("b"), undefined, results({}), both("c")]);
  following(t, replica);
  await server.asked(3);
  await annotate(replica, "new");
  await until(replica, () => !states(replica).length);

  await server.requests[2].closed;
  assert.deepEqual(
    [2, 4].map((at) => bodyOf(server.requests[at]).wait),
    [25, undefined],
  );
});

test("a write that cannot be right is refused whole, with the remedy", async (t) => {
  const { replica } = await synced(t, []);
  for (const [build, remedy] of [
    [(write) => write.update("orders", 1, { price: Number("four") }), /price is NaN/],
    [(write) => write.update("orders", undefined, {}), /not the id/],
    [(write) => write.update("orders", 1, { note: undefined }), /Give null to empty it/],
    [(write) => write.create("products", {}), /It has orders, lines/],
    [(write) => write.delete("orders", write.create("orders", {})), /that it creates/],
    [(write) => write.call("POST", "orders/"), /begins with a slash/],
    [async (write) => write.delete("orders", 1), /without await/],
  ]) {
    await assert.rejects(
      replica.write((write) => (write.delete("orders", 1), build(write))),
      remedy,
    );
  }
  assert.deepEqual(states(replica), []);
});

test("the 401 that holds up one user's writes is no trouble of the next user's", async (t) => {
  const answers = [refusal(401, "UNAUTHENTICATED"), ...Array(2).fill(both("b", { caller: "bob" }))];
  const { server, replica } = await synced(t, answers);
  await annotate(replica, "ann's");
  following(t, replica);
  await server.asked(5);

  assert.deepEqual([states(replica), replica.getSnapshot().status], [[], "live"]);
});

test("a write of nobody's says so, and is not sent again under the next user's keys (G14)", async (t) => {
  hasten(t);
  const paused = refusal(401, "UNAUTHENTICATED");
  const server = await scripted(t, [both("a", { caller: null }), cut, paused, both("b"), both("b")]);
  const replica = replicaOf(server);
  await replica.sync();
  await replica.write((write) => write.call("POST", "/ping/"));
  await replica.sync();

  assert.equal(bodyOf(batches(server)[1]).caller, null);
  assert.deepEqual(states(replica), ["UNCERTAIN"]);
});

test("a feed that fails holds all the tables, and not the outbox (G15)", async (t) => {
  const failing = [{ feed: "lines", status: 503, error: { code: "UNAVAILABLE", message: "No." } }];
  const partly = several([section("orders", [row("2")], "b"), failing], { consistent: false });
  const name = newName();
  const { server, replica } = await synced(t, [partly, results({}), ...Array(4).fill(partly)], name);
  await annotate(replica, "new");
  const relaunched = replicaOf(server, name);
  await assert.rejects(relaunched.sync(), { code: "UNAVAILABLE" });

  assert.deepEqual([states(relaunched), ids(relaunched.feed("orders"))], [["applied"], ["1"]]);
});

test("a new bigint key shows as text, and is sent as a number if that loses no digit", async (t) => {
  const heading = { feed: "orders", phase: "changes", key: ["id"], properties: { id: "bigint" } };
  const read = several([[heading, { token: "a" }], section("lines", [], "a")], { consistent: true });
  const keys = ["7", "9007199254740993"];
  const answers = [read, results(...keys.map((id) => ({ id }))), results({}, {}), refusal(400, "STOP")];
  const server = await scripted(t, answers);
  const replica = replicaOf(server);
  await replica.sync();
  let orders;
  await replica.write((write) => void (orders = keys.map(() => write.create("orders", {}))));
  await replica.write((write) => orders.map((order_id) => write.create("lines", { order_id })));
  await assert.rejects(replica.sync(), { code: "STOP" });

  const sent = bodyOf(batches(server)[1]).calls.map(({ body }) => body.order_id);
  assert.deepEqual([ids(replica.feed("orders")), sent], [keys, [7, keys[1]]]);
});

test("a long queue costs as many stored rows for each write as a short one", NOT_IN_SQLITE, async (t) => {
  async function rowsSetFor(count) {
    const server = await scripted(t, ({ path }) =>
      path.endsWith("/batch") ? results({}, { id: `n${server.requests.length}` }) : FIRST,
    );
    const replica = new Client(server.url).replica(
      new AnyCopy(),
      { orders: "/orders/", lines: "/lines/" },
      { writes: { orders: "/orders/" } },
    );
    await replica.sync();
    const set = t.mock.method(MemoryDraft.prototype, "set");
    for (let price = 0; price < count; price++) {
      await replica.write(
        (write) => (write.update("orders", 1, { price }), write.create("orders", { price })),
      );
    }
    await replica.sync();
    set.mock.restore();
    return set.mock.callCount() / count;
  }
  const [short, long] = [await rowsSetFor(40), await rowsSetFor(200)];
  assert.ok(long < 1.25 * short, `${long} and ${short}`);
});

test(
  "a full disk refuses a write with the cause, and loses none that was queued",
  NOT_IN_SQLITE,
  async (t) => {
    const name = newName();
    const { server, replica } = await synced(t, [], name);
    await annotate(replica, "kept");
    const put = t.mock.method(IDBObjectStore.prototype, "put", () => {
      throw new DOMException("", "QuotaExceededError");
    });
    await assert.rejects(annotate(replica, "refused"), {
      name: "QuotaExceededError",
      message: /no room on this device/,
    });
    put.mock.restore();

    for (const each of [replica, await loaded(replicaOf(server, name))]) {
      assert.deepEqual([states(each), each.feed("orders").get("1").note], [["queued"], "kept"]);
    }
  },
);
