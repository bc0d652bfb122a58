/** What the application sees of one feed, and how it hears of changes. */

import { isSame, rounded } from "./json.js";
import { shownOf } from "./stores/copy.js";
import { shownId } from "./writing/overlays.js";

/** @import { Keeper } from "./keeper.js" */
/** @import { Source } from "./reading/source.js" */
/** @import { Touched } from "./stores/copy.js" */
/** @import { Difference, Entry } from "./types/index.js" */

/** @type {Difference<any>} */
export const NO_DIFFERENCE = Object.freeze({ changed: Object.freeze([]), removed: Object.freeze([]) });

export class View {
  #keeper;
  #table;
  #isVisible = false;
  /** @type {Map<string, Entry>} All the entries if `holdsAll`, and else those that were asked for. */
  #held = new Map();
  holdsAll;
  /** @type {readonly string[] | undefined} */
  #order;
  /** @type {readonly Entry[] | undefined} */
  #listed;
  /** Made by the last change to the copy or its user. */
  difference = NO_DIFFERENCE;

  /**
   * @param {Keeper} keeper
   * @param {Source} source
   */
  constructor(keeper, source) {
    this.#keeper = keeper;
    this.source = source;
    this.#table = shownOf(source.feed);
    this.holdsAll = keeper.copy.isInMemory;
    this.#refresh(null);
    keeper.watch((touched) => this.#refresh(touched));
  }

  get bookmark() {
    return this.#keeper.bookmarkOf(this.source);
  }

  /** @param {string | number} given It may be temporary. */
  get(given) {
    if (!this.#isVisible) return undefined;
    const id = this.#held.has(`${given}`)
      ? `${given}`
      : shownId(this.#keeper.copy, this.source.feed, `${given}`);
    const entry = this.#held.get(id) ?? this.#read(id);
    if (entry) this.#held.set(id, entry);
    return entry;
  }

  /** The same array for as long as the entries are the same. */
  get entries() {
    if (!this.holdsAll)
      for (const [id, entry] of this.#readAll()) this.#held.set(id, this.#held.get(id) ?? entry);
    this.holdsAll = true;
    return (this.#listed ??= Object.freeze(this.#list()));
  }

  #list() {
    if (!this.source.isList) return [...this.#held.values()];
    const listed = new Set(this.#order);
    const queued = [...this.#held.keys()].filter((id) => !listed.has(id));
    return [...queued, ...listed].flatMap((id) => this.#held.get(id) ?? []);
  }

  /** @type {(id: string) => Entry | undefined} */
  #read(id) {
    return this.#isVisible ? rounded(this.#keeper.copy.get(this.#table, id)) : undefined;
  }

  /** @returns {Map<string, Entry>} */
  #readAll() {
    const rows = this.#isVisible ? this.#keeper.copy.rows(this.#table) : [];
    return new Map(Array.from(rows, (row) => [row.id, rounded(row)]));
  }

  /** @param {Touched} touched */
  #refresh(touched) {
    const { bookmark } = this;
    const ids = touched && this.#isVisible === Boolean(bookmark) ? touched.get(this.#table) : null;
    this.#isVisible = Boolean(bookmark);
    this.difference =
      ids === undefined ? NO_DIFFERENCE : this.holdsAll ? this.#compare(ids) : this.#forget(ids);
    if (!isSame(bookmark?.shownList?.ids, this.#order)) this.#listed = undefined;
    this.#order = bookmark?.shownList?.ids;
  }

  /**
   * Brings the held entries up to date. One that reads the same stays the same object.
   *
   * @param {Iterable<string> | null} ids Null for all.
   * @returns {Difference}
   */
  #compare(ids) {
    const all = ids ? undefined : this.#readAll();
    const [changed, removed] = [/** @type {Entry[]} */ ([]), /** @type {string[]} */ ([])];
    for (const id of ids ?? new Set([...(all?.keys() ?? []), ...this.#held.keys()])) {
      const entry = all ? all.get(id) : this.#read(id);
      if (!entry) {
        if (this.#held.delete(id)) removed.push(id);
      } else if (!isSame(entry, this.#held.get(id))) {
        this.#held.set(id, entry);
        changed.push(entry);
      }
    }
    if (changed.length || removed.length) this.#listed = undefined;
    return { changed, removed };
  }

  /**
   * For a table that is not held in memory. Its rows are read only if a listener looks at the difference.
   *
   * @param {Iterable<string> | null} touched Null for all.
   * @returns {Difference}
   */
  #forget(touched) {
    const ids = [...(touched ?? this.#held.keys())];
    this.#compare(ids.filter((id) => this.#held.has(id)));
    /** @type {Difference | undefined} */
    let found;
    const read = () => (touched ? ids.flatMap((id) => this.#read(id) ?? []) : [...this.#readAll().values()]);
    const find = () => (found ??= { changed: read(), removed: ids.filter((id) => !this.#read(id)) });
    return {
      get changed() {
        return find().changed;
      },
      get removed() {
        return find().removed;
      },
    };
  }
}

/**
 * A snapshot, and those who want to hear when it changes.
 *
 * @template Snapshot, News
 */
export class Listeners {
  /** @type {Set<(news: News) => void>} */
  #listeners = new Set();
  /** @type {Snapshot | undefined} */
  #snapshot;
  #take;

  /** @param {() => Snapshot} take Called only when someone asks for the snapshot. */
  constructor(take) {
    this.#take = take;
  }

  get snapshot() {
    return (this.#snapshot ??= Object.freeze(this.#take()));
  }

  /** @param {(news: News) => void} listener */
  add(listener) {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  /** @param {News} news */
  tell(news) {
    this.#snapshot = undefined;
    // Each on its own, so that a listener that throws is reported and stops no other.
    for (const listener of this.#listeners)
      queueMicrotask(() => this.#listeners.has(listener) && listener(news));
  }
}
