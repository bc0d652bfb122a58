/**
 * The client's tables as they lie in the file. Changes go straight into the open transaction.
 *
 * A feed's shown entries are its own SQL table. Its staged changes and its incoming entries are one log,
 * `_wakeline_incoming`, since a feed has only one of the two at a time.
 */

import { isSame, parseExact, stringifyExact } from "../json.js";
import { ONLY } from "../reading/bookmark.js";
import { IDS, WRITES, shownOf } from "../stores/copy.js";
import { coveredIn, keysIn, writesIn } from "./records.js";
import { FeedTable, NO_LAYOUT, WHOLE_ENTRIES } from "./table.js";

/** @import { Change, Draft, State } from "../stores/copy.js" */
/** @import { Entry } from "../types/index.js" */
/** @import { SqliteFile } from "./file.js" */

/** @typedef {{kind: string, feed: string, user?: string}} Place `user` has put it aside. */

export const tableNameOf = (/** @type {string} */ feed) => (feed === ONLY ? "entries" : feed);

/** @implements {Draft} */
export class SqliteDraft {
  #file;
  /** @type {Map<string, Set<string> | null>} */
  #touched = new Map();
  /** @type {Map<string, Map<string, Entry | undefined>>} By feed and id, what showed before a `set`. */
  #before = new Map();

  /**
   * @param {SqliteFile} file
   * @param {State} state
   * @param {Map<string, FeedTable>} tables By feed.
   */
  constructor(file, state, tables) {
    this.#file = file;
    this.state = state;
    this.tables = new Map(tables);
  }

  /** An overlay that was lifted and laid again as it was has changed nothing, and wakes no watch. */
  get touched() {
    for (const [feed, entries] of this.#before) {
      for (const [id, before] of entries) {
        if (!isSame(before, this.get(shownOf(feed), id))) this.#touch(shownOf(feed), id);
      }
    }
    this.#before.clear();
    return this.#touched;
  }

  /** @param {string} feed */
  tableOf(feed) {
    return this.tables.get(feed) ?? new FeedTable(this.#file, tableNameOf(feed), NO_LAYOUT);
  }

  /** @type {Draft["get"]} */
  get(table, id) {
    const { kind, feed } = placeOf(table);
    if (kind !== "shown") return this.#records(table).read(id)[0];
    const laid = this.#file.value("select shown from _wakeline_covered where feed = ? and id = ?", feed, id);
    return laid ? parseExact(laid) : this.tableOf(feed).get(id);
  }

  /** @type {Draft["rows"]} */
  *rows(table) {
    const place = placeOf(table);
    if (place.kind === "shown") yield* this.#withLaid(place.feed, this.tableOf(place.feed).entries(), true);
    else if (place.kind !== "staged") yield* this.#records(table).read();
    else for (const change of this.#changesIn(place)) yield { id: idOf(change), change };
  }

  /** @type {Draft["mentioning"]} */
  mentioning(table, property, text) {
    const { feed } = placeOf(table);
    return [...this.#withLaid(feed, this.tableOf(feed).mentioning(property, text), false)];
  }

  /** @type {Draft["set"]} */
  set(table, id, row) {
    const place = placeOf(table);
    if (place.kind === "staged") return this.#add(place, [row?.change]);
    if (place.kind !== "shown") {
      this.#records(table).write(id, row);
      return this.#touch(table, id);
    }
    const before = this.#before.get(place.feed) ?? new Map();
    if (!before.has(id)) this.#before.set(place.feed, before.set(id, this.get(table, id)));
    this.tableOf(place.feed).apply([row ? { entry: row } : { removed: id }], true);
    // A write may show what has no column, or show in a feed that has no table yet.
    const laid = row && stringifyExact(row);
    this.#file.run("update _wakeline_covered set shown = ? where feed = ? and id = ?", laid, place.feed, id);
  }

  /** @type {Draft["apply"]} */
  apply(table, changes) {
    this.#add(placeOf(table), changes);
  }

  /** @type {Draft["clear"]} */
  clear(table) {
    const place = placeOf(table);
    if (place.kind === "covered") {
      for (const { id } of this.#records(table).read()) this.#touch(shownOf(place.feed), id);
      this.#file.run("delete from _wakeline_covered where feed = ?", place.feed);
    } else if (!isShown(place)) {
      const { name, condition, values } = logOf(place);
      this.#file.run(`delete from ${name} where ${condition}`, ...values);
    } else if (this.tableOf(place.feed).clear()) this.#touched.set(table, null);
  }

  /** @type {Draft["move"]} */
  move(from, to) {
    const [source, target] = [placeOf(from), placeOf(to)];
    if (source.kind === "incoming" && target.kind === "incoming") return; // They move as the staged ones.
    this.clear(to);
    if (isShown(target)) this.#touched.set(to, null);
    this.#add(target, this.#changesIn(source));
    this.clear(from);
  }

  /** @type {Draft["describe"]} */
  describe(feed, layout = feed === ONLY ? WHOLE_ENTRIES : undefined) {
    if (!layout) return;
    const before = this.tableOf(feed);
    if (!before.exists) this.#requireUnused(before.name);
    const table = before.reshaped(layout);
    this.tables.set(feed, table);
    if (!isSame(table.layout.properties, before.layout.properties)) this.#touched.set(shownOf(feed), null);
  }

  /** @type {(place: Place, changes: Iterable<Change>) => void} */
  #add(place, changes) {
    if (isShown(place)) return this.tableOf(place.feed).apply(this.#touching(place.feed, changes));
    const { name, values } = logOf(place);
    const rows = this.#file.inserting((tuples) => `insert into ${name} values ${tuples}`, values.length + 2);
    for (const change of changes) {
      rows.add([...values, idOf(change), "removed" in change ? null : stringifyExact(change.entry)]);
    }
    rows.flush();
  }

  /** @type {(place: Place) => Iterable<Change>} */
  *#changesIn(place) {
    if (isShown(place)) {
      for (const entry of this.tableOf(place.feed).entries()) yield { entry };
      return;
    }
    const { name, condition, values } = logOf(place);
    for (const { id, data } of this.#file.pages("id, data", name, condition, ...values)) {
      yield data === null ? { removed: id } : { entry: parseExact(data) };
    }
  }

  /** @type {(feed: string, entries: Iterable<Entry>, areAll: boolean) => Iterable<Entry>} */
  *#withLaid(feed, entries, areAll) {
    const laid = areAll ? this.#file.run("select id, shown from _wakeline_covered where feed = ?", feed) : [];
    const left = new Map(laid.filter(({ shown }) => shown).map(({ id, shown }) => [id, shown]));
    for (const entry of entries) {
      yield !areAll || left.delete(entry.id) ? this.get(shownOf(feed), entry.id) : entry;
    }
    for (const shown of left.values()) yield parseExact(shown);
  }

  /** @type {(feed: string, changes: Iterable<Change>) => Iterable<Change>} */
  *#touching(feed, changes) {
    const table = shownOf(feed);
    for (const change of changes) {
      if (!("removed" in change) || this.tableOf(feed).get(change.removed)) this.#touch(table, idOf(change));
      yield change;
    }
  }

  /** @type {(table: string, id: string) => void} */
  #touch(table, id) {
    if (!this.#touched.has(table)) this.#touched.set(table, new Set());
    this.#touched.get(table)?.add(id);
  }

  /** @param {string} table */
  #records(table) {
    if (table === WRITES) return writesIn(this.#file);
    return table === IDS ? keysIn(this.#file) : coveredIn(this.#file, placeOf(table).feed);
  }

  /** @param {string} name */
  #requireUnused(name) {
    if (this.#file.has(name) || /^(_wakeline|sqlite_)/i.test(name)) {
      throw new TypeError(`The name ${name} is taken in this file, ignoring case. Give the feed another.`);
    }
  }
}

/** @type {(table: string) => Place} */
function placeOf(table) {
  const colon = table.indexOf(":");
  const [kind, rest] = colon < 0 ? [table, ""] : [table.slice(0, colon), table.slice(colon + 1)];
  if (kind !== "parked") return { kind, feed: rest };
  const [user, inner] = JSON.parse(rest);
  return { ...placeOf(inner), user };
}

/** @param {Place} place */
function isShown({ kind, user }) {
  return kind === "shown" && user === undefined;
}

/** @param {Place} place Returns the table of JSON that holds it, and the values that its rows begin with. */
function logOf({ kind, feed, user }) {
  if (user === undefined) return { name: "_wakeline_incoming", condition: "feed = ?", values: [feed] };
  const condition = "user = ? and feed = ? and incoming = ?";
  return { name: "_wakeline_aside_rows", condition, values: [user, feed, Number(kind !== "shown")] };
}

/** @param {Change} change */
function idOf(change) {
  return "removed" in change ? change.removed : change.entry.id;
}
