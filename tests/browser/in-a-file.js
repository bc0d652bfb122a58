/** Opens the replica in FILE, runs the code in ACT on it, and prints what it then shows. */

import { Client } from "../../service/wakeline/browser/index.js";
import { SqliteCopy } from "../../service/wakeline/browser/sqlite.js";
import { DRIVERS } from "../native/drivers.js";

const { FILE, SERVICE, CREDENTIAL, FEEDS, OPTIONS, ACT, STATEMENTS } = process.env;
const driver = (await DRIVERS["better-sqlite3"]())(FILE);
let left = Number(STATEMENTS);

/** The process is killed after so many statements that write. */
function execute(sql, values) {
  const rows = driver.execute(sql, values);
  if (/^(insert|update|delete)/.test(sql) && !--left) process.kill(process.pid, "SIGKILL");
  return rows;
}

const feeds = JSON.parse(FEEDS);
const client = new Client(SERVICE, { credential: () => CREDENTIAL });
const replica = client.replica(new SqliteCopy({ execute }), feeds, JSON.parse(OPTIONS));
await replica.load();
await new (async () => {}).constructor("replica", ACT)(replica);

const { writes, complete } = replica.getSnapshot();
const entries = Object.keys(feeds).map((feed) => [feed, replica.feed(feed).getSnapshot().entries]);
const states = writes.map(({ key, state, error }) => [key, state, error?.code ?? null]);
console.log(JSON.stringify({ entries: Object.fromEntries(entries), writes: states, complete }));
