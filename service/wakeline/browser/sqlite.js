/**
 * A copy in a SQLite file, and the drivers that reach one in Node and React Native.
 *
 * A driver does not wait, so a change is one transaction with nothing in between. No table is held in memory.
 */

import { Copy, WRITES, coveredOf, parkedOf, shownOf, stagedOf } from "./copy.js";
import { SqliteDraft, tableNameOf } from "./sqlite-draft.js";
import { SqliteFile } from "./sqlite-file.js";
import { Queries } from "./sqlite-queries.js";
import { readState, writeState } from "./sqlite-records.js";
import { FeedTable } from "./sqlite-table.js";
import { upgrade } from "./sqlite-upgrade.js";

/** @import { Draft, State } from "./copy.js" */
/** @import { Reader } from "./reader.js" */
/** @import * as declared from "./types/sqlite.js" */

const MOST_PREPARED = 100;
/** What these statements do is fixed when they are prepared, so none is kept. */
const FIXED_WHEN_PREPARED = /^\s*(pragma|explain)/i;

export class SqliteCopy extends Copy {
  #file;
  /** @type {SqliteDraft} The copy as it is stored. */
  #stored;
  /** @type {number | undefined} SQLite's count of other connections' commits, as of `#stored`. */
  #version;

  /** @param {declared.Driver} driver */
  constructor(driver) {
    super();
    if (typeof driver?.execute !== "function" || "executeSync" in driver) {
      throw new TypeError("Give SqliteCopy a driver, as in new SqliteCopy(betterSqlite(database)).");
    }
    this.#file = new SqliteFile(driver);
    this.#stored = new SqliteDraft(this.#file, this.state, new Map());
  }

  /** @override */
  async load() {
    if (this.#version === undefined) await this.change(() => {});
    else this.read(() => {});
  }

  /**
   * @template T
   * @param {(draft: Draft) => T} edit
   */
  async change(edit) {
    if (this.#version === undefined) this.#open();
    const { before, draft, touched, result } = this.#file.transaction(() => {
      this.#catchUp();
      const [before, draft] = [this.state, new SqliteDraft(this.#file, this.state, this.#stored.tables)];
      const result = edit(draft);
      const { touched } = draft;
      if (draft.state !== before || touched.has(WRITES)) this.#write(before, draft);
      return { before, draft, touched, result };
    });
    [this.#stored, this.state] = [draft, draft.state];
    if (before.user && draft.state.user === null) this.#file.emptyLog();
    if (draft.state !== before || touched.size) this.tell(touched);
    return result;
  }

  /** @type {Draft["get"]} */
  get(table, id) {
    return this.read(() => this.#stored.get(table, id));
  }

  /** @type {Draft["rows"]} */
  rows(table) {
    return this.read(() => [...this.#stored.rows(table)]) ?? [];
  }

  /**
   * Reads at one instant. It gives nothing if another program has just turned the file to its own user (G17).
   *
   * @template T
   * @param {() => T} work
   * @param {boolean} [isWriting] It runs a statement of the application's that may also write.
   */
  read(work, isWriting = false) {
    if (this.#version === undefined) return undefined;
    const { user } = this.state;
    return this.#file.atOneInstant(() => {
      // Once a transaction has read, it can no longer wait for its turn to write.
      if (isWriting) this.#file.run("update _wakeline_session set state = state where false");
      this.#catchUp();
      return this.state.user === user ? work() : undefined;
    });
  }

  /** @param {Reader} reader */
  queriesFor(reader) {
    return new Queries(this, this.#file, reader);
  }

  /** A feed whose table the application has dropped is forgotten, and read again if it is still named. */
  #open() {
    this.#file.prepare(upgrade);
    this.#file.transaction(() => {
      const { state, layouts } = readState(this.#file, this.state);
      const draft = new SqliteDraft(this.#file, state, new Map());
      for (const [feed, { columns }] of layouts) {
        const exists = "select 1 from sqlite_master where name = ? collate nocase";
        if (!columns.id || this.#file.value(exists, tableNameOf(feed))) continue;
        const aside = Object.keys(state.parked).flatMap((user) =>
          [shownOf(feed), stagedOf(feed)].map((table) => parkedOf(user, table)),
        );
        for (const table of [stagedOf(feed), coveredOf(feed), ...aside]) draft.clear(table);
        this.#file.run("delete from _wakeline_aside where feed = ?", feed);
        this.#file.run("delete from _wakeline_feeds where name = ?", feed);
      }
    });
  }

  /** Takes over what other connections have stored. */
  #catchUp() {
    const version = this.#file.pragma("data_version");
    if (version === this.#version) return;
    const { state, layouts } = readState(this.#file, this.state);
    const tables = new Map();
    for (const [feed, layout] of layouts)
      tables.set(feed, new FeedTable(this.#file, tableNameOf(feed), layout));
    [this.#stored, this.state, this.#version] = [new SqliteDraft(this.#file, state, tables), state, version];
    this.tell(null);
  }

  /** @type {(before: State, draft: SqliteDraft) => void} */
  #write(before, draft) {
    writeState(this.#file, before, draft.state, (feed) => draft.tableOf(feed).layout);
  }
}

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
