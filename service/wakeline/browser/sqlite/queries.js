/** The application's own SQL over a replica: run once, or again whenever a table that it reads has changed. */

import { isSame } from "../json.js";
import { shownOf } from "../stores/copy.js";
import { Listeners } from "../view.js";
import { tableNameOf } from "./draft.js";

/** @import { Reader } from "../reading/reader.js" */
/** @import { Touched } from "../stores/copy.js" */
/** @import { SqlValue, WatchSnapshot } from "../types/index.js" */
/** @import { SqliteCopy } from "./copy.js" */
/** @import { SqliteFile } from "./file.js" */

/** Stands for all the application's own tables, which its statements and its triggers write. */
const OWN_TABLES = "own";
/** @type {readonly any[]} */
const NO_ROWS = Object.freeze([]);
/** Only a statement that can read rows is run in a transaction. Some others, such as `vacuum`, cannot be. */
const READS = /\b(select|returning)\b/i;
const WRITES = /\b(insert|update|delete|replace|create)\b/i;

export class Queries {
  #copy;
  #file;
  #reader;
  #keeper;
  #wasVisible;
  #step = 0;
  /** @type {Map<string, number>} The step at which each table last changed. */
  #changedAt = new Map();
  #allChangedAt = 0;
  /** @type {Set<() => void>} Of the watches that have listeners. */
  #watchers = new Set();

  /**
   * @param {SqliteCopy} copy
   * @param {SqliteFile} file
   * @param {Reader} reader
   */
  constructor(copy, file, reader) {
    this.#copy = copy;
    this.#file = file;
    this.#reader = reader;
    this.#keeper = reader.keeper;
    this.#wasVisible = this.#isVisible;
    this.#keeper.watch((touched) => this.#notice(touched));
    reader.watch(() => this.#keeper.isLoaded || this.#changed(null)); // The file could not be opened.
  }

  /** @type {(sql: string, values?: readonly SqlValue[]) => Promise<any[]>} */
  async query(sql, values = []) {
    const keeper = this.#keeper;
    if (keeper.isLoaded) await keeper.notice();
    const run = () => this.#isVisible && this.#runAndTell(sql, values);
    const isWriting = WRITES.test(sql);
    // Another program may turn the file to its own user at any moment (G17).
    for (;;) {
      const rows = READS.test(sql) ? this.#copy.read(run, isWriting) : run();
      if (rows) return /** @type {any[]} */ (rows);
      await this.#reader.load();
    }
  }

  /**
   * @param {string} sql
   * @param {readonly SqlValue[]} values
   */
  watch(sql, values = []) {
    const bound = [...values];
    let [ranAt, tables] = [-1, /** @type {string[] | undefined} */ (undefined)];
    /** @type {WatchSnapshot} */
    let snapshot = { rows: NO_ROWS, loaded: false, error: null };
    const hasChanged = (/** @type {string} */ table) => (this.#changedAt.get(table) ?? 0) > ranAt;
    const getSnapshot = () => {
      this.#reader.beforeLooking();
      if (this.#allChangedAt > ranAt) tables = undefined;
      else if (ranAt === this.#step || tables?.some(hasChanged) === false) return snapshot;
      ranAt = this.#step;
      let [rows, error] = [NO_ROWS, this.#keeper.isLoaded ? null : this.#reader.progressOf([]).error];
      try {
        if (this.#isVisible) rows = this.#copy.read(() => this.#run(sql, bound)) ?? NO_ROWS;
        if (rows !== NO_ROWS) tables ??= this.#tablesRead(sql, bound);
      } catch (failure) {
        error = /** @type {Error} */ (failure);
      }
      const loaded = this.#keeper.isLoaded;
      if (isSame(rows, snapshot.rows)) rows = snapshot.rows;
      const isAsBefore =
        rows === snapshot.rows && loaded === snapshot.loaded && `${error}` === `${snapshot.error}`;
      return isAsBefore ? snapshot : (snapshot = Object.freeze({ rows: Object.freeze(rows), loaded, error }));
    };
    const [listeners, subscriptions] = [new Listeners(getSnapshot), new Set()];
    /** @type {WatchSnapshot} */
    let told;
    const tell = () => told !== getSnapshot() && listeners.tell((told = snapshot));
    return {
      getSnapshot,
      subscribe: (/** @type {(snapshot: WatchSnapshot) => void} */ listener) => {
        if (!subscriptions.size) told = getSnapshot();
        const remove = listeners.add((news) => listener(news));
        subscriptions.add(remove);
        this.#watchers.add(tell);
        return () => {
          remove();
          if (subscriptions.delete(remove) && !subscriptions.size) this.#watchers.delete(tell);
        };
      },
    };
  }

  get #isVisible() {
    return this.#keeper.isLoaded && this.#keeper.isOurs;
  }

  /** @type {(sql: string, values: readonly SqlValue[]) => readonly any[]} */
  #runAndTell(sql, values) {
    const [changes, schema] = this.#progress();
    const rows = this.#run(sql, values);
    const [changesNow, schemaNow] = this.#progress();
    if (schemaNow !== schema) this.#changed(null);
    else if (changesNow !== changes) this.#changed([OWN_TABLES]);
    return rows;
  }

  /** @type {(sql: string, values: readonly SqlValue[]) => readonly any[]} */
  #run(sql, values) {
    try {
      return this.#file.run(sql, ...values.map(boundAs));
    } catch (error) {
      const missing = /no such table: (?:main\.)?(.*)/.exec(String(error))?.[1].toLowerCase();
      if (!this.#keeper.sources.some(({ feed }) => feed.toLowerCase() === missing)) throw error;
      if (/^\s*(select|with)\b/i.test(sql)) return NO_ROWS;
      const message = `The table ${missing} is made when its feed is first read. Run this after sync().`;
      throw new TypeError(message, { cause: error });
    }
  }

  /**
   * SQLite's program for a statement names each table and index that it opens, through views too.
   *
   * @type {(sql: string, values: readonly SqlValue[]) => string[]}
   */
  #tablesRead(sql, values) {
    const owners = this.#file.run("select rootpage, lower(tbl_name) as name from sqlite_master");
    const feeds = new Map(
      Object.keys(this.#keeper.copy.state.bookmarks).map((feed) => [
        tableNameOf(feed).toLowerCase(),
        shownOf(feed),
      ]),
    );
    return this.#file
      .run(`explain ${sql}`, ...values.map(boundAs))
      .filter(({ opcode }) => ["OpenRead", "ReopenIdx", "VOpen"].includes(opcode))
      .map(
        ({ p2: page, p3: database }) => !database && owners.find(({ rootpage }) => page && rootpage === page),
      )
      .map((owner) => feeds.get(owner?.name) ?? OWN_TABLES);
  }

  #progress() {
    return [this.#file.value("select total_changes()"), this.#file.pragma("schema_version")];
  }

  /** @param {Touched} touched */
  #notice(touched) {
    const wasVisible = this.#wasVisible;
    this.#wasVisible = this.#isVisible;
    if (!touched || wasVisible !== this.#wasVisible) return this.#changed(null);
    const shown = [...touched.keys()].filter((table) => table.startsWith(shownOf("")));
    if (!shown.length) return;
    const hasTriggers = this.#file.value("select 1 from sqlite_master where type = 'trigger'");
    this.#changed(hasTriggers ? [...shown, OWN_TABLES] : shown);
  }

  /** @param {string[] | null} tables Null for all. */
  #changed(tables) {
    this.#step += 1;
    if (!tables) this.#allChangedAt = this.#step;
    for (const table of tables ?? []) this.#changedAt.set(table, this.#step);
    for (const watcher of this.#watchers) watcher();
  }
}

/** @param {SqlValue} value The drivers differ in what else they take. */
function boundAs(value) {
  if (value === undefined) throw new TypeError("A value for the SQL is undefined. Give null for NULL.");
  return typeof value === "boolean" ? Number(value) : value;
}
