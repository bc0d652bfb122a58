/** The drivers that reach a SQLite file in Node and React Native. */

/** @import * as declared from "../types/sqlite.js" */

const MOST_PREPARED = 100;
/** What these statements do is fixed when they are prepared, so none is kept. */
const FIXED_WHEN_PREPARED = /^\s*(pragma|explain)/i;

/** @type {typeof declared.betterSqlite} */
export function betterSqlite(database) {
  const prepared = keepingPrepared((sql) => database.prepare(sql).safeIntegers());
  return {
    execute(sql, values) {
      const statement = prepared(sql);
      if (statement.reader) return withSafeIntegers(statement.all(values));
      statement.run(values);
      return [];
    },
  };
}

/** @type {typeof declared.nodeSqlite} */
export function nodeSqlite(database) {
  const prepared = keepingPrepared((sql) => {
    const statement = database.prepare(sql);
    statement.setReadBigInts(true);
    return statement;
  });
  return {
    execute: (sql, values) =>
      withSafeIntegers(
        prepared(sql)
          .all(...values)
          .map((/** @type {object} */ row) => ({ ...row })),
      ),
  };
}

/** @type {typeof declared.expoSqlite} */
export function expoSqlite(database) {
  const statements = new Map();
  function release(/** @type {string} */ sql) {
    try {
      statements.get(sql).finalizeSync();
    } catch {
      // It throws if the statement's last run failed, and on the web that would hide the cause.
    }
    statements.delete(sql);
  }
  return {
    execute(sql, values) {
      if (statements.size > MOST_PREPARED) for (const each of [...statements.keys()]) release(each);
      if (!statements.has(sql)) statements.set(sql, database.prepareSync(sql));
      let rows;
      try {
        return (rows = statements.get(sql).executeSync(values).getAllSync());
      } finally {
        if (!rows || FIXED_WHEN_PREPARED.test(sql)) release(sql);
      }
    },
  };
}

/** @type {typeof declared.opSqlite} */
export function opSqlite(database) {
  return {
    execute(sql, values) {
      if (!/^\s*(explain|with)\b/i.test(sql)) return database.executeSync(sql, values).rows ?? [];
      // In Node, its `executeSync` gives no rows for these.
      const { rawRows, columnNames } = database.executeRawSync(sql, values);
      return rawRows.map((row) => Object.fromEntries(columnNames.map((name, at) => [name, row[at]])));
    },
  };
}

/** @type {(prepare: (sql: string) => any) => (sql: string) => any} */
function keepingPrepared(prepare) {
  const statements = new Map();
  return (sql) => {
    if (FIXED_WHEN_PREPARED.test(sql)) return prepare(sql);
    if (statements.size > MOST_PREPARED) statements.clear();
    if (!statements.has(sql)) statements.set(sql, prepare(sql));
    return statements.get(sql);
  };
}

/** @param {any[]} rows An integer that a number would round becomes text, as a feed sends it. */
function withSafeIntegers(rows) {
  for (const row of rows) {
    for (const name in row) {
      if (typeof row[name] !== "bigint") continue;
      row[name] = Number.isSafeInteger(Number(row[name])) ? Number(row[name]) : String(row[name]);
    }
  }
  return rows;
}
