/** From format 1, which kept some numbers as text, and knew a user only as the service's caller. */

import { parseExact } from "../json.js";
import { callersOf, outboxOf } from "../stores/upgrade.js";
import { quoted } from "./file.js";
import { writesIn } from "./records.js";
import { FeedTable, NO_LAYOUT } from "./table.js";

/** @import { SqliteFile } from "./file.js" */

const TABLES = ["session", "feeds", "incoming", "covered", "outbox", "ids", "seen"];

/**
 * @param {SqliteFile} file Inside a transaction.
 * @param {string[]} schema That of today's format.
 */
export function upgrade(file, schema) {
  for (const name of TABLES) {
    file.run(`create temp table old_${name} as select * from _wakeline_${name} order by rowid`);
    file.run(`drop table _wakeline_${name}`);
  }
  for (const statement of schema) file.run(statement);
  file.run("insert into _wakeline_incoming select * from temp.old_incoming");

  const [{ caller: user, idempotency_days }] = file.run("select * from temp.old_session");
  const callers = callersOf(user, file.run("select caller from temp.old_outbox"));
  const session = { user, callers, idempotency_days, overlays_outdated: true };
  file.run("update _wakeline_session set state = ?", JSON.stringify(session));

  for (const feed of file.run("select * from temp.old_feeds")) upgradeFeed(file, feed, user ?? "");
  upgradeOutbox(file);
  // Format 1 did not note whose a temporary id was. Each is random, so only its own writes name it.
  for (const owner of Object.keys(callers).length ? Object.keys(callers) : [null]) {
    file.run("insert into _wakeline_ids select temporary, '', ?, key, key, null from temp.old_ids", owner);
  }
  for (const name of TABLES) file.run(`drop table temp.old_${name}`);
}

/**
 * Leaves only synced rows in its table. The writes are laid into it again as the replica opens.
 *
 * @param {SqliteFile} file
 * @param {{name: string, bookmark: string, layout: string}} feed
 * @param {string} user
 */
function upgradeFeed(file, { name, bookmark, layout }, user) {
  let table = new FeedTable(file, name, { ...NO_LAYOUT, ...JSON.parse(layout) });
  if (table.exists && file.has(name)) {
    const properties = Object.keys(table.layout.properties);
    const columns = properties.map((property) => quoted(table.layout.columns[property]));
    const values = properties.map(() => "(select value from json_each(synced) where key = ?)");
    const covered = "from temp.old_covered where feed = ?";
    file.run(`delete from ${quoted(name)} where id in (select +id ${covered})`, name);
    const restore = `insert into ${quoted(name)} (${columns}) select ${values} ${covered} and synced <> 'null'`;
    file.run(restore, ...properties, name);
    table = table.reshaped(table.layout);
    for (const [at, column] of columns.entries()) {
      if (table.layout.properties[properties[at]] !== "float" || properties[at] === "id") continue;
      file.run(`update ${quoted(name)} set ${column} = 9e999 where ${column} = 'Infinity'`);
      file.run(`update ${quoted(name)} set ${column} = -9e999 where ${column} = '-Infinity'`);
    }
  }
  const insert = "insert into _wakeline_feeds values (?, json_set(?, '$.user', ?), ?, 0)";
  file.run(insert, name, bookmark, user, JSON.stringify(table.layout));
}

/** @param {SqliteFile} file */
function upgradeOutbox(file) {
  // SQLite cuts the calls out, since a write's key is bound to how they were spelled, down to 1.0 for 1.
  const rows = file.run("select *, json_extract(batch, '$.calls') as sent_calls from temp.old_outbox");
  const writes = rows.map(({ place, key, caller, state, ...row }) => ({
    ...{ id: key, number: place, caller, state, queuedAt: row.queued_at },
    calls: parseExact(row.calls),
    sent: row.sent_at ? { at: row.sent_at, calls: row.sent_calls } : undefined,
    error: JSON.parse(row.error),
  }));
  for (const write of outboxOf(writes)) writesIn(file).write(write.id, write);
}
