/** Run in a project that has installed the client, beside the page's example. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { StrictMode, createElement } from "react";
import { create } from "react-test-renderer";
import { Client, MemoryCopy } from "wakeline";
import { useEntry, useReplica } from "wakeline/react";
import { Orders } from "./example.mjs";

const client = new Client(process.env.SHOP, { credential: () => process.env.CREDENTIAL });
const newest = "/store/orders/feed/?sort=CREATED:desc&top=5";
const replica = client.replica(
  new MemoryCopy(),
  { orders: newest },
  { writes: { orders: "/store/orders/" } },
);
const feed = replica.feed("orders");
const { id } = await client.call("POST", "/store/orders/", { body: { customer: "Watched", total: 1 } });
const [outboxes, watched] = [new Set(), []];

function Outbox() {
  outboxes.add(
    useReplica(replica)
      .writes.map(({ state }) => state)
      .join(),
  );
}
function Watched() {
  watched.push(useEntry(feed, id));
}

const parts = [createElement(Orders, { feed }), createElement(Outbox), createElement(Watched)];
const tree = create(createElement(StrictMode, null, ...parts));
async function shows(customer) {
  while (tree.toJSON()?.children?.[0].children[0] !== customer) await sleep(5);
}

await shows("Watched");
const renders = watched.length;
await client.call("POST", "/store/orders/", { body: { customer: "Called", total: 1 } });
await shows("Called");
await replica.write((write) => write.create("orders", { customer: "Queued", total: 1 }));
await shows("Queued");
await replica.sync();

assert.ok(outboxes.has("queued"));
assert.deepEqual([watched.length, watched.at(-1).customer], [renders, "Watched"]);

let credential = "expired";
const lone = new Client(process.env.SHOP, { credential: () => credential }).feed(newest);
tree.update(createElement(Orders, { feed: lone }));
while (lone.getSnapshot().error?.status !== 401) await sleep(5);
credential = process.env.CREDENTIAL;
await shows("Queued");
await client.call("POST", "/store/orders/", { body: { customer: "Resumed", total: 1 } });
await shows("Resumed");
tree.unmount(); // Node exits only if this ends the wait.
console.log("done");
