/** Run in a project that has installed the client and better-sqlite3. */

import Database from "better-sqlite3";
import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { StrictMode, createElement } from "react";
import { create } from "react-test-renderer";
import { Client } from "wakeline";
import { useQuery } from "wakeline/react";
import { SqliteCopy, betterSqlite } from "wakeline/sqlite";

const shop = new Client(process.env.SHOP).replica(
  new SqliteCopy(betterSqlite(new Database(":memory:"))),
  { products: "/store/catalog/feed/" },
  { writes: { products: "/nowhere/" } },
);
const results = new Set();

function Product({ id }) {
  const { rows } = useQuery(shop, "select id, name from products where id = ?", [id]);
  results.add(rows);
  return rows.map(({ id, name }) => `${id} ${name}`).join();
}

const page = (id) => createElement(StrictMode, null, createElement(Product, { id }));
const tree = create(page("ACME-001"));
async function shows(start) {
  while (!tree.toJSON()?.startsWith(start)) await sleep(5);
}

await shows("ACME-001");
tree.update(page("ACME-002"));
await shows("ACME-002");
const before = results.size;
tree.update(page("ACME-002"));
await shop.write((write) => {
  write.update("products", "ACME-001", { name: "Unseen" });
});
await sleep(20);
assert.equal(results.size, before);
tree.unmount(); // Node exits only if this ends the wait.
console.log("done");
