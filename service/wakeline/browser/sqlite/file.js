/** A replica's SQLite file, in the format that the Python client and `wakeline mirror` write too. */

/** @import { Driver } from "../types/sqlite.js" */

const FORMAT = 2;
const APPLICATION_ID = 0x57414b52; // WAKR
const BUSY_MS = 30_000;
const MOST_PARAMETERS = 999;
const ROWS_AT_ONCE = 1000;

const SCHEMA = [
  "create table _wakeline_session (state text not null)",
  "insert into _wakeline_session values ('{}')",
  "create table _wakeline_feeds (name text primary key, bookmark text, layout text not null, shared int)",
  "create table _wakeline_incoming (feed text not null, id text not null, data text)",
  "create index _wakeline_incoming_by_feed on _wakeline_incoming (feed)",
  `create table _wakeline_covered (
    feed text, id text, synced text, set_by text, shown text, primary key (id, feed)
  )`,
  "create table _wakeline_aside (user text, feed text, bookmark text, layout text, unique (user, feed))",
  "create table _wakeline_aside_rows (user text, feed text, incoming int, id text, data text)",
  "create index _wakeline_aside_rows_by_feed on _wakeline_aside_rows (user, feed, incoming)",
  `create table _wakeline_outbox (
    place integer primary key, key text not null unique, user text, state text not null,
    calls text not null, basis text not null, queued_at int not null, sent_at int, batch text,
    results text, error text, keep_until int
  )`,
  "create index _wakeline_outbox_by_state on _wakeline_outbox (user, state, place)",
  "create index _wakeline_outbox_by_expiry on _wakeline_outbox (user, keep_until)",
  `create table _wakeline_ids (
    given text not null, feed text not null, user text, id text not null, key not null, place int
  )`,
  "create index _wakeline_ids_by_given on _wakeline_ids (given)",
  "create index _wakeline_ids_by_place on _wakeline_ids (place)",
];

export const quoted = (/** @type {string} */ name) => `"${name.replaceAll('"', '""')}"`;

export class SqliteFile {
  #driver;
  #isInTransaction = false;

  /** @param {Driver} driver */
  constructor(driver) {
    this.#driver = driver;
  }

  /** @type {(sql: string, ...values: any[]) => any[]} */
  run(sql, ...values) {
    return this.#driver.execute(sql, values);
  }

  /** @type {(sql: string, ...values: any[]) => any} The first of the first row. */
  value(sql, ...values) {
    return Object.values(this.run(sql, ...values)[0] ?? {})[0];
  }

  /** @param {string} name Of a table or anything else. SQLite ignores its case. */
  has(name) {
    return Boolean(this.value("select 1 from sqlite_master where name = ? collate nocase", name));
  }

  /** @param {string} name As a SELECT, since some drivers give rows for nothing else. */
  pragma(name) {
    return this.value(`select * from pragma_${name}`);
  }

  /**
   * Reads in pages, so that a table of any size takes little memory, and others may be written meanwhile.
   *
   * @param {string} columns
   * @param {string} table
   * @param {string} condition
   * @param {any[]} values
   */
  *pages(columns, table, condition, ...values) {
    const sql = `select _rowid_ as _place, ${columns} from ${table} where (${condition}) and _rowid_ > ?`;
    for (let rows, last = 0; !rows || rows.length === ROWS_AT_ONCE; last = rows.at(-1)?._place) {
      rows = this.run(`${sql} order by _rowid_ limit ${ROWS_AT_ONCE}`, ...values, last);
      yield* rows;
    }
  }

  /**
   * Gathers rows for an insert, since on a phone each statement crosses into native code.
   *
   * @param {(tuples: string) => string} statement
   * @param {number} width
   */
  inserting(statement, width) {
    const tuple = `(${Array(width).fill("?")})`;
    const count = Math.max(1, Math.floor(MOST_PARAMETERS / width));
    /** @type {string | undefined} */
    let many;
    /** @type {unknown[]} */
    let values = [];
    return {
      add: (/** @type {unknown[]} */ row) => {
        if (values.push(...row) < count * width) return;
        this.#driver.execute(
          (many ??= statement(`${Array(count).fill(tuple)}`)),
          /** @type {any} */ (values),
        );
        values = [];
      },
      // One by one, so that a driver has two statements to keep prepared, and not one for each length.
      flush: () => {
        for (let at = 0; at < values.length; at += width)
          this.run(statement(tuple), ...values.slice(at, at + width));
        values = [];
      },
    };
  }

  /**
   * @template T
   * @param {() => T} work It does not wait, so nothing else on this connection sees half of it.
   */
  transaction(work) {
    this.run("begin immediate");
    this.#isInTransaction = true;
    try {
      const result = work();
      this.run("commit");
      return result;
    } catch (error) {
      try {
        this.run("rollback");
      } catch {
        // After a full disk, SQLite has rolled back by itself.
      }
      if (!/disk is full|disk I\/O error/.test(String(error))) throw error;
      const message = "There is no room for the copy. This change was not stored, and all before it is kept.";
      throw Object.assign(new Error(message, { cause: error }), { name: "QuotaExceededError" });
    } finally {
      this.#isInTransaction = false;
    }
  }

  /**
   * @template T
   * @param {() => T} work
   */
  atOneInstant(work) {
    if (this.#isInTransaction) return work();
    this.run("savepoint reading"); // Unlike `begin`, it may stand inside a transaction of the application's.
    this.#isInTransaction = true;
    try {
      return work();
    } finally {
      this.#isInTransaction = false;
      this.run("release reading");
    }
  }

  /**
   * Makes a new file a replica, and brings an older replica to this format. Anything else is left as it is.
   *
   * @param {(file: SqliteFile, schema: string[]) => void} upgrade
   */
  prepare(upgrade) {
    this.run(`pragma busy_timeout = ${BUSY_MS}`);
    this.transaction(() => {
      const isNew = !this.value("select count(*) from sqlite_master");
      if (isNew) for (const statement of SCHEMA) this.run(statement);
      else if (this.#format() < FORMAT) upgrade(this, SCHEMA);
      else return;
      this.run(`pragma application_id = ${APPLICATION_ID}`);
      this.run(`pragma user_version = ${FORMAT}`);
    });
    // A reply can be downloaded again, but a queued write must outlast a power cut (G15).
    this.run("pragma synchronous = full");
    this.run("pragma secure_delete = on"); // Else a user's rows outlast their sign-out.
    this.run("pragma journal_mode = wal");
  }

  /** Takes deleted rows out of the write-ahead log too, unless another program is reading them just now. */
  emptyLog() {
    this.run("pragma busy_timeout = 0");
    this.run("pragma wal_checkpoint(truncate)");
    this.run(`pragma busy_timeout = ${BUSY_MS}`);
  }

  /** Throws unless this client can open it. */
  #format() {
    const format = this.pragma("user_version");
    if (this.pragma("application_id") !== APPLICATION_ID) {
      throw new TypeError(
        "This database is not a replica. Give SqliteCopy a new file, or one of wakeline mirror.",
      );
    }
    if (format > FORMAT)
      throw new TypeError("This file was written by a newer Wakeline. Upgrade, or name a new file.");
    return format;
  }
}
