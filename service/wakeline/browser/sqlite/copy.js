/**
 * A copy in a SQLite file.
 *
 * A driver does not wait, so a change is one transaction with nothing in between. No table is held in memory.
 */

import { Copy, WRITES, coveredOf, parkedOf, shownOf, stagedOf } from "../stores/copy.js";
import { SqliteDraft, tableNameOf } from "./draft.js";
import { SqliteFile } from "./file.js";
import { Queries } from "./queries.js";
import { readState, writeState } from "./records.js";
import { FeedTable } from "./table.js";
import { upgrade } from "./upgrade.js";

/** @import { Reader } from "../reading/reader.js" */
/** @import { Draft } from "../stores/copy.js" */
/** @import * as declared from "../types/sqlite.js" */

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
      if (draft.state !== before || touched.has(WRITES))
        writeState(this.#file, before, draft.state, (feed) => draft.tableOf(feed).layout);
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
        if (!columns.id || this.#file.has(tableNameOf(feed))) continue;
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
}
