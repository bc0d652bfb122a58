/** Run in a project that has installed the client, beside the page's example. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { createCollection, createLiveQueryCollection, eq } from "@tanstack/db";
import { Client, MemoryCopy } from "wakeline";
import { feedCollectionOptions } from "wakeline/tanstack";
import { ordersOf } from "./example.mjs";

const client = new Client(process.env.SHOP, { credential: () => process.env.CREDENTIAL });
const newest = "/store/orders/feed/?sort=CREATED:desc&top=5";
const replica = client.replica(
  new MemoryCopy(),
  { orders: newest },
  { writes: { orders: "/store/orders/" } },
);
const orders = ordersOf(replica);
const ours = createLiveQueryCollection((q) =>
  q.from({ orders }).where(({ orders }) => eq(orders.customer, "Stacked")),
);
await ours.preload();
assert.deepEqual([orders.size, ours.size], [5, 0]);

const { id } = await client.call("POST", "/store/orders/", { body: { customer: "Stacked", total: 1 } });
while (!ours.size) await sleep(5);
const statuses = [];
ours.subscribeChanges(() => statuses.push(ours.get(id)?.status));
await orders.update(id, (order) => void (order.status = "approved")).isPersisted.promise;
await replica.sync();
assert.equal((await client.call("GET", `/store/orders/${id}/`)).status, "approved");
assert.deepEqual([...new Set(statuses)], ["approved"]);

await orders.update(id, (order) => void (order.status = "lost")).isPersisted.promise;
await replica.sync();
assert.deepEqual([ours.get(id).status, replica.getSnapshot().writes[0].state], ["approved", "refused"]);

await orders.update(id, (order) => void (order.status = undefined)).isPersisted.promise;
assert.deepEqual(replica.getSnapshot().writes.at(-1).calls[0].body, { status: null });

await orders.insert({ id: "chosen", customer: "Stacked", total: 3 }).isPersisted.promise;
assert.deepEqual(replica.getSnapshot().writes.at(-1).calls[0].body, {
  id: "chosen",
  customer: "Stacked",
  total: 3,
});
await orders.delete(id).isPersisted.promise;
await replica.sync();
assert.deepEqual([orders.size, orders.has(id)], [5, false]);

const missing = createCollection(feedCollectionOptions(client.feed("/no/such/feed/")));
await assert.rejects(missing.preload(), { code: "NOT_FOUND" });

let status = 200;
const fetchOrRefuse = (url, init) =>
  status === 200 ? fetch(url, init) : Response.json({ code: `NO_${status}` }, { status });
const feed = new Client(process.env.SHOP, {
  credential: () => process.env.CREDENTIAL,
  fetch: fetchOrRefuse,
}).feed(newest);
const troubled = createCollection(feedCollectionOptions(feed));
await troubled.preload();
const order = () => client.call("POST", "/store/orders/", { body: { customer: "Stacked", total: 1 } });
status = 401;
await order();
while (feed.getSnapshot().status !== "retrying") await sleep(5);
status = 200;
for (const { id } = await order(); !troubled.has(id);) await sleep(5);
status = 403;
await order();
while (troubled.status !== "error") await sleep(5);

for (const collection of [ours, orders, missing, troubled]) await collection.cleanup(); // Node exits only if this ends the wait.
console.log("done");
