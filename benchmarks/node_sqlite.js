/** One measurement of the JavaScript client on better-sqlite3. It prints seconds, and the process's peak memory. */

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

import { Client } from "../service/wakeline/browser/index.js";
import { SqliteCopy, betterSqlite } from "../service/wakeline/browser/sqlite.js";

const Database = createRequire(new URL("../tests/native/", import.meta.url))("better-sqlite3");
const [work, url, table, file] = process.argv.slice(2);
const path = `/${table}/feed`;
let answeredAt;
const client = new Client(url, {
  fetch: (...given) => fetch(...given).finally(() => (answeredAt = performance.now())),
});
const open = () => client.replica(new SqliteCopy(betterSqlite(new Database(file))), { orders: path });
const print = (since, until = performance.now()) => {
  // Not `maxRSS`, which starts at that of the process that started this one.
  const [, kilobytes] = /VmHWM:\s+(\d+)/.exec(readFileSync("/proc/self/status", "utf8"));
  console.log((until - since) / 1000, kilobytes * 1024);
};

const WORKS = {
  sync: () => open().sync(),

  async halves() {
    const feed = client.feed(path);
    await feed.sync();
    const database = new Database(file);
    database.exec(
      "create table orders (id int primary key, customer text, status text, total int, placed_at text, VERSION int)",
    );
    const insert = database.prepare("insert into orders values (?, ?, ?, ?, ?, ?)");
    database.transaction(() => {
      for (const { id, customer, status, total, placed_at, VERSION } of feed.getSnapshot().entries) {
        insert.run(id, customer, status, total, placed_at, VERSION);
      }
    })();
  },

  async open() {
    const [{ id }] = await open().query("select * from orders where id = ?", [1234]);
    if (id !== 1234) throw new Error("The row was not found.");
  },

  /** Measures once for each line of input, which says that the row has changed. */
  async watch() {
    const replica = open();
    await replica.sync();
    let shownAt;
    replica.watch("select total from orders where id = 1").subscribe(() => (shownAt = performance.now()));
    console.log("ready");
    for await (const _ of createInterface(process.stdin)) {
      shownAt = NaN;
      await replica.sync();
      print(answeredAt, shownAt);
    }
  },
};

const began = performance.now();
await WORKS[work]();
print(began);
