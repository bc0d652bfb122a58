/** A replica against the real service: spellings, temporary ids, nested output, deploys and restores. */

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import test, { beforeEach } from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import { liveDataProvider } from "../../service/wakeline/browser/react-admin.js";
import { newCopy, newName, states } from "./replicas.js";
import { hasten } from "./scripted.js";
import { CREDENTIALS, NARROWER, SERVICE, backUp, restore, sql } from "./stage.js";

const WRITES = { customers: "/customers/", orders: "/orders/", lines: "/lines/", shifts: "/shifts/" };
const entries = (replica, feed) => replica.feed(feed).getSnapshot().entries;
const isBatch = (url) => url.endsWith("/batch");

beforeEach(() => sql("delete from lines; delete from orders; delete from customers; delete from shifts"));

/** `device` says who is signed in and which service answers, and `device.network` may stand in for `fetch`. */
async function synced(t, feeds = WRITES, device = {}) {
  hasten(t, "browser/retry.js", 50);
  Object.assign(device, {
    user: "ann, a planner",
    service: SERVICE,
    network: fetch,
    name: newName(),
    ...device,
  });
  const client = new Client(SERVICE, {
    credential: () => CREDENTIALS[device.user],
    fetch: (url, init) => device.network(url.replace(SERVICE, device.service), init),
  });
  const writes = Object.fromEntries(Object.entries(WRITES).filter(([feed]) => feed in feeds));
  const replica = client.replica(newCopy(device.name), feeds, { writes });
  await replica.sync();
  return { replica, device };
}

async function create(replica, feed, body) {
  let id;
  await replica.write((write) => void (id = write.create(feed, body)));
  return id;
}

const update = (replica, ...call) => replica.write((write) => write.update(...call));

/** Syncs until `count` writes have reached the service. Then the connection fails, before or after the last reply. */
async function sendOnly(replica, device, count, { isAnswered }) {
  device.network = async (url, init) => {
    if (!count) throw new TypeError("offline");
    const response = await fetch(url, init);
    if (isBatch(url) && !--count && !isAnswered) throw new TypeError("cut");
    return response;
  };
  await assert.rejects(replica.sync(), { name: "ConnectionLost" });
  device.network = fetch;
}

test("a value that is stored in another spelling makes no conflict, and shows as it will be", async (t) => {
  await sql(`insert into shifts values ('A', '08:00', '{"card": 1234567890123456789}')`);
  const { replica } = await synced(t);
  for (const starts of ["9:00", "10:00"]) await update(replica, "shifts", "A", { starts });
  await update(replica, "shifts", "A", { settings: { card: 7 } });
  const order = await create(replica, "orders", { mark: "m", price: 9, due: "2026-03-01T09:00:00.50-08:00" });
  await update(replica, "orders", order, { price: "1.05e1" });
  const shown = () => [
    replica.feed("shifts").get("A").starts,
    ...["price", "due"].map((name) => replica.feed("orders").get(order)[name]),
  ];
  const queued = shown();
  await replica.sync();

  assert.deepEqual([states(replica), queued], [[], shown()]);
  assert.deepEqual(queued, ["10:00:00", "10.50", "2026-03-01T17:00:00.5+00:00"]);
});

test("a queued value of any type is spelled as the feed will spell it", async (t) => {
  const { replica } = await synced(t);
  const spellings = [
    { starts: "23:05:00.250", big: 7, pay: 1e-7, desk: "é", hours: [[1], ["-5e-1"]], since: new Date(0) },
    { starts: "00:00", big: 2n ** 62n, pay: "-0.00", hours: [null, "007.50"], since: "2026-01-01" },
    { pay: "1.50e3", staff: [randomUUID().toUpperCase()], since: "2026-01-01 23:30-01" },
  ];
  for (const [at, values] of spellings.entries())
    await create(replica, "shifts", { code: `${at}`, ...values });
  const shown = () =>
    spellings.map((values, at) => Object.keys(values).map((name) => replica.feed("shifts").get(at)[name]));
  const queued = shown();
  await replica.sync();

  assert.deepEqual(
    replica.getSnapshot().writes.map(({ error }) => error.message),
    [],
  );
  assert.deepEqual(queued, shown());
});

test("a change in the last digit of a long number is a conflict", async (t) => {
  await sql(`insert into shifts values ('A', null, '[1234567890123456789]')`);
  const { replica } = await synced(t);
  await update(replica, "shifts", "A", { settings: [] });
  await sql("update shifts set settings = '[1234567890123456788]'");
  await replica.sync();

  assert.deepEqual(
    [states(replica), entries(replica, "shifts")[0].settings],
    [["STALE_VALUE"], [1234567890123456800]],
  );
});

test("a key that is stored in another spelling shows once, and hides no conflict", async (t) => {
  const { replica } = await synced(t);
  const customer = await create(replica, "customers", { id: randomUUID().toUpperCase(), name: "Quay" });
  const shift = await create(replica, "shifts", { code: "late", starts: "14:00" });
  await update(replica, "shifts", shift, { starts: "15:00" });
  replica.subscribe(() =>
    assert.deepEqual([entries(replica, "customers").length, entries(replica, "shifts").length], [1, 1]),
  );
  await replica.sync();
  assert.deepEqual(
    [states(replica), await sql("select code, starts::text from shifts")],
    [[], [["LATE", "15:00:00"]]],
  );

  await update(replica, "customers", customer, { name: "Mine" });
  await update(replica, "shifts", shift, { starts: "16:00" });
  assert.deepEqual(
    [replica.feed("customers").get(customer).name, replica.feed("shifts").get(shift).starts],
    ["Mine", "16:00:00"],
  );
  await sql("update customers set name = 'Theirs'; update shifts set starts = '17:00'");
  await replica.sync();
  assert.deepEqual(states(replica), ["STALE_VALUE", "STALE_VALUE"]);
});

test("a temporary id becomes the key wherever it stands, in its own write and in a later one", async (t) => {
  const { replica } = await synced(t);
  const naming = (id) => ({
    mark: id,
    note: `see ${id}.`,
    related: [id],
    details: { of: [{ id }], [id]: true },
  });
  let first;
  await replica.write((write) =>
    write.create("orders", naming((first = write.create("orders", { mark: "first" })))),
  );
  await create(replica, "orders", naming(first));
  await replica.sync();

  const id = Number(replica.feed("orders").get(first).id);
  const expected = [`${id}`, `see ${id}.`, [id], { of: [{ id }], [id]: true }];
  assert.deepEqual(await sql("select mark, note, related, details from orders where mark <> 'first'"), [
    expected,
    expected,
  ]);
});

test("queued writes show inside nested output as the service will show them", async (t) => {
  const [quay, mill] = [randomUUID(), randomUUID()];
  await sql(`
    insert into customers values ('${quay}', 'Quay'), ('${mill}', 'Mill');
    insert into orders (id, rep, mark, customer_id) values (-1, 'ann', 'a', '${quay}'), (-2, 'ann', 'b', '${quay}');
    insert into lines (id, rep, order_id, mark, quantity) select -n, 'ann', -1, '', n from generate_series(1, 3) n;
  `);
  const { replica } = await synced(t, { ...WRITES, orders: "/orders/nested/" });
  await replica.write((write) => {
    const order_id = write.create("orders", { mark: "c", customer_id: mill });
    write.create("lines", { order_id, mark: "", quantity: 7 });
  });
  await update(replica, "customers", quay, { name: "Pier" });
  await update(replica, "lines", -1, { quantity: 10 });
  await update(replica, "lines", -2, { order_id: -2 });
  await replica.write((write) => write.delete("lines", -3));
  const shown = () =>
    entries(replica, "orders")
      .map(({ mark, customer, lines }) => `${mark} ${customer.name} ${lines.map(({ quantity }) => quantity)}`)
      .sort();
  const seen = new Set([`${shown()}`]);
  replica.subscribe(() => seen.add(`${shown()}`));
  await replica.sync();

  assert.deepEqual([states(replica), [...seen]], [[], ["a Pier 10,b Pier 2,c Mill 7"]]);
});

test("a write whose reply was lost is applied though a deploy would refuse it, and never shows twice", async (t) => {
  const { replica, device } = await synced(t);
  await create(replica, "orders", { mark: "m", note: "soon" });
  await sendOnly(replica, device, 1, { isAnswered: false });
  replica.subscribe(() => assert.equal(entries(replica, "orders").length, 1));
  device.network = (url, init) =>
    isBatch(url) ? Response.json({ code: "UNAVAILABLE" }, { status: 503 }) : fetch(url, init);
  await assert.rejects(replica.sync(), { code: "UNAVAILABLE" });
  Object.assign(device, { service: NARROWER, network: fetch });
  await replica.sync();

  assert.deepEqual([states(replica), await sql("select note from orders")], [[], [["soon"]]]);
});

test("a refused write is edited and queued again, and what needed it can follow", async (t) => {
  const { replica } = await synced(t);
  const order_id = await create(replica, "orders", { mark: "m", price: -1 });
  await create(replica, "lines", { order_id, mark: "l" });
  await replica.sync();
  const [order, line] = replica.getSnapshot().writes;
  assert.deepEqual(states(replica), ["CONSTRAINT_VIOLATION", "UNRESOLVED_ID"]);

  await replica.retry(order.key, ([call]) => [{ ...call, body: { ...call.body, price: 1 } }]);
  await replica.retry(line.key);
  await replica.sync();
  assert.deepEqual(await sql("select price::text from orders join lines on order_id = orders.id"), [
    ["1.00"],
  ]);
  await assert.rejects(replica.retry(order.key), /Only a refused or uncertain write/);
});

test("a feed that is refused is emptied, and holds up neither the others nor the outbox", async (t) => {
  await sql("insert into shifts values ('A')");
  const { replica, device } = await synced(t);
  await create(replica, "orders", { mark: "m" });
  device.user = "ann";
  await replica.sync();

  const { entries: shifts, error } = replica.feed("shifts").getSnapshot();
  assert.deepEqual(
    [states(replica), shifts, error.code, replica.getSnapshot().complete],
    [[], [], "FORBIDDEN", true],
  );
  assert.equal(entries(replica, "orders")[0].rep, "ann");
  device.user = "ann, a planner";
  await replica.sync();
  assert.deepEqual(
    [entries(replica, "shifts").length, replica.feed("shifts").getSnapshot().error],
    [1, null],
  );
});

test("a write is sent though the only feed is refused", async (t) => {
  const { replica, device } = await synced(t, { shifts: "/shifts/" });
  await replica.write((write) => write.call("POST", "/orders/", { mark: "m" }));
  device.user = "ann";
  await assert.rejects(replica.sync(), { code: "FORBIDDEN" });

  assert.deepEqual([states(replica), await sql("select mark from orders")], [[], [["m"]]]);
});

test("a feed with any sort and no top is read, and goes on", async () => {
  const add = (visits) => sql(`insert into customers values (gen_random_uuid(), '', ${visits})`);
  const feed = new Client(SERVICE, { credential: () => CREDENTIALS.ann }).feed("/customers/", {
    sort: "visits:desc",
  });
  for (const visits of [1, 2]) await add(visits).then(() => feed.sync());

  assert.equal(feed.getSnapshot().entries.length, 2);
});

test("criteria as data select the texts that were given, whatever they hold", async () => {
  await sql(
    String.raw`insert into customers select gen_random_uuid(), name, length(name) from unnest(array['a",name!="', 'null', 'b\', 'c']) name`,
  );
  const names = async (criteria) => {
    const feed = new Client(SERVICE, { credential: () => CREDENTIALS.ann }).feed("/customers/", { criteria });
    await feed.sync();
    return feed
      .getSnapshot()
      .entries.map(({ name }) => name)
      .sort();
  };

  assert.deepEqual(await names({ name: ['a",name!="', "null", "b\\"], visits: { ge: 3 } }), [
    'a",name!="',
    "null",
  ]);
  assert.deepEqual([await names({ name: null }), await names({ name: [] })], [[], []]);
  assert.deepEqual(await names({ name: { out: [], ne: "c", contains: "\\" } }), ["b\\"]);
  await assert.rejects(names({ name: undefined }), /Give a value, or leave it out/);
});

test("an edit of a json value keeps the digits of the long numbers that it leaves", async (t) => {
  const stored = (more) => `{"on": ${more}, "card": 1234567890123456789, "cards": [${more}, 9007199254740993]}`;
  await sql(`insert into shifts (code, settings) values ('A', '${stored(1)}')`);
  const { replica } = await synced(t);
  const edited = (settings, on) => ({ ...settings, on, cards: [on, settings.cards[1]] });
  await update(replica, "shifts", "A", { settings: edited(replica.feed("shifts").get("A").settings, 2) });
  await replica.sync();
  assert.deepEqual(await sql("select settings::text from shifts"), [[stored(2)]]);

  const client = new Client(SERVICE, { credential: () => CREDENTIALS["ann, a planner"] });
  const provider = liveDataProvider(client, { getQueryCache: () => ({ subscribe() {} }) });
  const { data: previousData } = await provider.getOne("shifts", { id: "A" });
  const data = { ...previousData, settings: edited(previousData.settings, 3) };
  await provider.update("shifts", { id: "A", data, previousData });
  assert.deepEqual(await sql("select settings::text from shifts"), [[stored(3)]]);
  await assert.rejects(provider.update("shifts", { id: "A", data, previousData }), { code: "STALE_VALUE" });
});

test("two updates in one write make no conflict with each other", async (t) => {
  await sql("insert into shifts (code) values ('A')");
  const { replica } = await synced(t);
  await replica.write((write) => {
    for (const desk of ["a", "b"]) write.update("shifts", "A", { desk });
  });
  await replica.sync();

  assert.deepEqual([states(replica), replica.feed("shifts").get("A").desk], [[], "B  "]);
});

test("changes of a row whose key was taken leave the other row alone", async (t) => {
  const { replica } = await synced(t);
  await create(replica, "shifts", { code: "A" });
  await update(replica, "shifts", "A", { starts: "10:00" });
  await sql("insert into shifts values ('A', '08:00')");
  await replica.sync();

  assert.deepEqual(states(replica).slice(1), ["UNRESOLVED_ID"]);
  assert.deepEqual(await sql("select starts::text from shifts"), [["08:00:00"]]);
});

test("an update that is sent again after a restore expects the new outcomes", async (t) => {
  const { replica, device } = await synced(t);
  await backUp();
  const first = await create(replica, "orders", { mark: "first" });
  const second = await create(replica, "orders", { mark: "second", related: [first] });
  await update(replica, "orders", second, { related: [] });
  await sendOnly(replica, device, 3, { isAnswered: true });
  await restore();
  await sql("insert into orders (rep, mark) values ('bob', 'other')");
  await replica.sync();

  assert.deepEqual([states(replica), replica.feed("orders").get(second).related], [[], []]);
});

test("a user whom only the device knows can write to an open route", async () => {
  const feeds = { customers: "/customers/guests/" };
  const replica = new Client(SERVICE, { user: "ann" }).replica(newCopy(newName()), feeds, { writes: feeds });
  await create(replica, "customers", { id: randomUUID(), name: "Guest" });
  await replica.sync();

  assert.deepEqual([states(replica), await sql("select name from customers")], [[], [["Guest"]]]);
});

test("after a restore a line follows its own order, and not the one that took its id (G15)", async (t) => {
  const { replica, device } = await synced(t);
  await backUp();
  const order_id = await create(replica, "orders", { mark: "meant" });
  await create(replica, "lines", { order_id, mark: "line" });
  await sendOnly(replica, device, 1, { isAnswered: true });
  await restore();
  await sql("insert into orders (rep, mark) values ('ann', 'other')");
  await replica.sync();

  assert.deepEqual(states(replica), []);
  assert.deepEqual(
    await sql("select o.mark, l.mark from orders o left join lines l on order_id = o.id order by 1"),
    [
      ["meant", "line"],
      ["other", null],
    ],
  );
});

test("a synced row that a restore has undone does not show beside the write that brings it again", async (t) => {
  const { replica } = await synced(t);
  await backUp();
  const order_id = await create(replica, "orders", { mark: "meant" });
  await replica.sync();
  await create(replica, "lines", { order_id, mark: "line" });
  await restore();
  await sql("insert into orders (rep, mark) values ('bob', 'other')");
  const counts = new Set();
  replica.subscribe(() => counts.add(entries(replica, "orders").length));
  await replica.sync();

  assert.deepEqual([states(replica), [...counts]], [[], [1]]);
  assert.deepEqual(await sql("select o.mark from orders o join lines on order_id = o.id"), [["meant"]]);
});

test("a write to a synced row whose id a restore has given to another is handed back", async (t) => {
  await backUp();
  const [[order_id]] = await sql("insert into orders (rep, mark) values ('ann', 'meant') returning id");
  const { replica } = await synced(t);
  await create(replica, "lines", { order_id, mark: "line" });
  await restore();
  await sql("insert into orders (rep, mark) values ('ann', 'other')");
  await replica.sync();

  assert.deepEqual([states(replica), await sql("table lines")], [["ROW_REPLACED"], []]);
  assert.equal(replica.feed("orders").getSnapshot().rereadCause, "restored");
});
