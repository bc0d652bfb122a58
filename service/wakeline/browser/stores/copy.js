/**
 * What a store is, and the one that keeps a copy in memory.
 *
 * A store only stores: one small state, and tables of rows by their `id`. It decides nothing. All that
 * the client does to it is done to a `Draft`, in a function that does not wait, and is stored whole or
 * not at all.
 */

import { isSame, scalarsIn } from "../json.js";

/** @import { Bookmark, Layout } from "../reading/bookmark.js" */
/** @import { Entry } from "../types/index.js" */

/**
 * @typedef {object} State
 * @property {Record<string, Bookmark>} bookmarks By the feed's name.
 * @property {Record<string, Record<string, Bookmark>>} parked Those of the users who are not signed in.
 * @property {string | null} user Whose rows and writes the tables show: "" for nobody, null if unknown.
 * @property {Record<string, string | null>} callers Each user's name at the service, once it has said.
 * @property {boolean} [isImplicit] The service knew the user with no credential, as by a cookie.
 * @property {string} [callerClaim] The claim that the service takes a caller from, unless that is `sub`.
 * @property {Record<string, string[][]>} [unique] For each feed that the service has described, the
 *   properties of each unique key of its table.
 * @property {number} lastPlace Of the newest write.
 * @property {number} [idempotencyDays] For how long the service keeps the keys of writes.
 * @property {boolean} [checks] Whether the service can check what a write builds on.
 */

/** @typedef {{id: string, [property: string]: any}} Row */
/** @typedef {{entry: Entry} | {removed: string}} Change */
/** @typedef {Map<string, Iterable<string> | null> | null} Touched The ids by table. Null stands for all. */

/**
 * @typedef {object} Draft A copy as it will be once a change is stored.
 * @property {State} state
 * @property {(table: string, id: string) => any} get
 * @property {(table: string) => Iterable<any>} rows Other tables may be changed while it is read.
 * @property {(table: string, property: string, text: string) => Iterable<Entry>} mentioning At least the
 *   entries that have a text or a number that reads as `text`, at any depth of that property.
 * @property {(table: string, id: string, row: Row | null) => void} set Null deletes.
 * @property {(table: string, changes: Iterable<Change>) => void} apply In order. The higher VERSION wins,
 *   and an equal one replaces, since a related row may have changed (G7).
 * @property {(table: string) => void} clear
 * @property {(from: string, to: string) => void} move Replaces all of `to`, and leaves `from` empty.
 * @property {(feed: string, layout: Layout | undefined) => void} describe Comes before rows of that
 *   layout reach the feed's shown table.
 */

/** @typedef {Pick<Draft, "state" | "get" | "rows">} Contents A copy, or a draft of one. */

/** The outbox of all users, by place. */
export const WRITES = "writes";
/** The real keys of the entities that writes have created. */
export const IDS = "ids";
/** The entries that readers see, with the queued writes laid into them. */
export const shownOf = (/** @type {string} */ feed) => `shown:${feed}`;
/** What the queued writes cover. */
export const coveredOf = (/** @type {string} */ feed) => `covered:${feed}`;
/** The keys and unique values that the writes give to rows. */
export const NAMES = coveredOf("_wakeline_names");
/** Changes that wait for the other feeds to catch up, each as `{id, change}`. */
export const stagedOf = (/** @type {string} */ feed) => `staged:${feed}`;
/** The entries of a new read, which replace the shown ones once they are whole. */
export const incomingOf = (/** @type {string} */ feed) => `incoming:${feed}`;
/** @type {(user: string, table: string) => string} Where one of those is while its user is away. */
export const parkedOf = (user, table) => `parked:${JSON.stringify([user, table])}`;

/** @type {State} */
export const EMPTY = { bookmarks: {}, parked: {}, user: null, callers: {}, lastPlace: 0 };

/** What all stores share. Each also has `get`, `rows` and `change`, as `MemoryCopy` does. */
export class Copy {
  state = EMPTY;
  /** Whether it holds every row in memory anyway. */
  isInMemory = false;
  /** @type {string | undefined} The name under which other tabs have the same copy. */
  sharedAs;
  /** @type {Set<(touched: Touched) => void>} */
  #watchers = new Set();

  /** Takes over what an earlier run or another tab has stored. `change` begins with the same. */
  async load() {}

  /**
   * Calls `listener` when another tab has changed the copy, until `signal` aborts.
   *
   * @param {() => void} _listener
   * @param {AbortSignal} _signal
   */
  listen(_listener, _signal) {}

  /** It now holds a write, which exists nowhere else. */
  protect() {}

  /** @param {(touched: Touched) => void} watcher */
  watch(watcher) {
    this.#watchers.add(watcher);
  }

  /**
   * A store calls it as soon as `state`, `get` and `rows` answer anew, whoever made the change.
   *
   * @protected
   * @param {Touched} touched
   */
  tell(touched) {
    for (const watcher of this.#watchers) watcher(touched);
  }
}

/** @typedef {Copy & Pick<MemoryCopy, "get" | "rows" | "change">} Store */

/**
 * A table's rows lie on a *shelf*, so that to move or clear it touches no row.
 *
 * @typedef {number | string} Shelf
 * @typedef {{state: State, shelves: Record<string, Shelf>, lastShelf: number}} Head
 * @typedef {Map<Shelf, Map<string, Row | null>>} Edits
 */

/** @type {Head} */
export const NO_HEAD = { state: EMPTY, shelves: {}, lastShelf: 0 };

/** Its members are for the client. An application reads the copy through a feed. */
export class MemoryCopy extends Copy {
  /** @override */
  isInMemory = true;
  head = NO_HEAD;
  /** @type {Map<Shelf, Map<string, Row>>} */
  #rows = new Map();
  #mentions = new Mentions();

  /**
   * Stores all that `edit` does to a draft of the newest copy, or none of it.
   *
   * @template T
   * @param {(draft: Draft) => T} edit It may be called again, with another draft.
   */
  async change(edit) {
    const draft = this.draft();
    const result = edit(draft);
    if (draft.isChanged) this.adopt(draft.head, draft.edits);
    return result;
  }

  /** @type {Draft["get"]} */
  get(table, id) {
    return this.#rows.get(this.head.shelves[table])?.get(id);
  }

  /** @type {Draft["rows"]} */
  rows(table) {
    return this.#rows.get(this.head.shelves[table])?.values() ?? [];
  }

  /** @protected */
  draft() {
    return new MemoryDraft(this.head, this.#rows, this.#mentions);
  }

  /**
   * @protected
   * @param {Head} head
   * @param {Edits} edits
   * @param {boolean} [areWhole] The edits hold every row, and replace what was there.
   */
  adopt(head, edits, areWhole = false) {
    const [before, kept] = [this.head.shelves, areWhole ? new Map() : this.#rows];
    this.#rows = new Map(Object.values(head.shelves).map((shelf) => [shelf, kept.get(shelf) ?? new Map()]));
    this.#mentions.keep((shelf) => !areWhole && this.#rows.has(shelf));
    for (const [shelf, rows] of this.#rows) {
      for (const [id, row] of edits.get(shelf) ?? []) {
        if (row) rows.set(id, row);
        else rows.delete(id);
        this.#mentions.add(shelf, row);
      }
    }
    [this.head, this.state] = [head, head.state];
    /** @type {Touched} */
    const touched = new Map();
    for (const table of Object.keys({ ...before, ...head.shelves })) {
      const edited = edits.get(head.shelves[table]);
      if (before[table] !== head.shelves[table]) touched.set(table, null);
      else if (edited?.size) touched.set(table, [...edited.keys()]);
    }
    this.tell(areWhole ? null : touched);
  }
}

/** @implements {Draft} */
export class MemoryDraft {
  #before;
  #stored;
  #mentions;
  #shelves;
  #lastShelf;
  /** @type {Edits} */
  edits = new Map();

  /**
   * @param {Head} head
   * @param {Map<Shelf, Map<string, Row>>} stored
   * @param {Mentions} mentions
   */
  constructor(head, stored, mentions) {
    this.#mentions = mentions;
    this.#before = head;
    this.#stored = stored;
    this.state = head.state;
    this.#shelves = { ...head.shelves };
    this.#lastShelf = head.lastShelf;
  }

  /** @returns {Head} */
  get head() {
    return { state: this.state, shelves: this.#shelves, lastShelf: this.#lastShelf };
  }

  get isChanged() {
    return [...this.edits.values()].some(({ size }) => size) || !isSame(this.head, this.#before);
  }

  /** @type {Draft["get"]} */
  get(table, id) {
    const shelf = this.#shelves[table];
    const edited = this.edits.get(shelf)?.get(id);
    return edited === undefined ? this.#stored.get(shelf)?.get(id) : (edited ?? undefined);
  }

  /** @type {Draft["rows"]} */
  rows(table) {
    const shelf = this.#shelves[table];
    const [stored, edits] = [this.#stored.get(shelf)?.values() ?? [], this.edits.get(shelf) ?? new Map()];
    return [...[...stored].filter(({ id }) => !edits.has(id)), ...edits.values()].filter(Boolean);
  }

  /** @type {Draft["mentioning"]} */
  mentioning(table, property, text) {
    if (!(table in this.#shelves)) return [];
    const shelf = this.#shelves[table];
    const all = () => [...(this.#stored.get(shelf)?.values() ?? []), ...this.rows(table)];
    return this.#mentions.find(shelf, property, text, all).flatMap((id) => this.get(table, id) ?? []);
  }

  /** @type {Draft["set"]} */
  set(table, id, row) {
    const edits = this.#editsOf(table);
    if (isSame(row, this.#stored.get(this.#shelves[table])?.get(id) ?? null)) edits.delete(id);
    else edits.set(id, row);
    this.#mentions.add(this.#shelves[table], row);
  }

  /** @type {Draft["apply"]} */
  apply(table, changes) {
    for (const change of changes) {
      if ("removed" in change) {
        this.set(table, change.removed, null);
        continue;
      }
      const { id, VERSION = Infinity } = change.entry;
      if (VERSION >= (this.get(table, id)?.VERSION ?? 0)) this.set(table, id, change.entry);
    }
  }

  /** @type {Draft["clear"]} */
  clear(table) {
    this.edits.delete(this.#shelves[table]);
    delete this.#shelves[table];
  }

  /** @type {Draft["move"]} */
  move(from, to) {
    this.clear(to);
    if (from in this.#shelves) this.#shelves[to] = this.#shelves[from];
    delete this.#shelves[from];
  }

  describe() {}

  /** @param {string} table */
  #editsOf(table) {
    const shelf = (this.#shelves[table] ??= ++this.#lastShelf);
    const edits = this.edits.get(shelf) ?? new Map();
    this.edits.set(shelf, edits);
    return edits;
  }
}

/** Which rows have held a value. A property is indexed once it is asked for, and may name too many rows. */
class Mentions {
  /** @type {Map<Shelf, Map<string, Map<string, Set<string>>>>} Ids by shelf, property and value. */
  #indexes = new Map();

  /** @type {(shelf: Shelf, property: string, text: string, all: () => Row[]) => string[]} */
  find(shelf, property, text, all) {
    const indexes = this.#indexes.get(shelf) ?? new Map();
    if (!indexes.has(property)) {
      this.#indexes.set(shelf, indexes.set(property, new Map()));
      for (const row of all()) this.add(shelf, row);
    }
    return [...(indexes.get(property).get(text) ?? [])];
  }

  /** @type {(shelf: Shelf, row: Row | null) => void} */
  add(shelf, row) {
    if (!row) return;
    for (const [property, index] of this.#indexes.get(shelf) ?? []) {
      for (const text of scalarsIn(row[property]))
        index.set(text, (index.get(text) ?? new Set()).add(row.id));
    }
  }

  /** @param {(shelf: Shelf) => boolean} isKept */
  keep(isKept) {
    for (const shelf of this.#indexes.keys()) if (!isKept(shelf)) this.#indexes.delete(shelf);
  }
}
