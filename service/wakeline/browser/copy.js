/** A copy of a collection, held in memory. */

/** @typedef {{id: string, VERSION?: number, [property: string]: any}} Entry */
/** @typedef {import("./bookmark.js").Bookmark} Bookmark */
/** @typedef {Map<string, Entry | null>} Rows What to store under each id; null deletes. */

/** Its members are for `Feed`. An application reads the copy through the feed's snapshot. */
export class MemoryCopy {
  /** @type {Bookmark | null} A new object after every commit. */
  bookmark = null;
  /** @type {Map<number, Map<string, Entry>>} */
  #generations = new Map();
  /** @type {{generation: number, entries: readonly Entry[]} | null} */
  #listed = null;

  /** Reads what an earlier run stored. */
  async load() {}

  /**
   * Stores a reply's changes and its bookmark together, unless the copy has moved on from `base`.
   *
   * @param {Bookmark | null} base The bookmark when the request was sent.
   * @param {Bookmark} next
   * @param {import("./bookmark.js").Change[]} changes
   * @returns {Promise<boolean>} Whether they were stored.
   */
  async commit(base, next, changes) {
    if (base !== this.bookmark) return false;
    this.apply(next, next.filling, this.rowsFor(next.filling, changes));
    return true;
  }

  /**
   * The same array for as long as the entries are the same.
   *
   * @param {number} generation
   */
  entries(generation) {
    if (this.#listed?.generation !== generation) {
      const entries = [...(this.#generations.get(generation)?.values() ?? [])];
      this.#listed = { generation, entries: Object.freeze(entries) };
    }
    return this.#listed.entries;
  }

  /**
   * @protected
   * @param {number} generation
   * @param {import("./bookmark.js").Change[]} changes
   */
  rowsFor(generation, changes) {
    const held = this.#generations.get(generation);
    /** @type {Rows} */
    const rows = new Map();
    for (const change of changes) {
      if ("removed" in change) {
        rows.set(change.removed, null);
        continue;
      }
      const { id, VERSION = Infinity } = change.entry;
      const known = rows.has(id) ? rows.get(id) : held?.get(id);
      if (VERSION >= (known?.VERSION ?? 0)) rows.set(id, change.entry);
    }
    return rows;
  }

  /**
   * @protected
   * @param {Bookmark} bookmark
   * @param {number} generation
   * @param {Rows} rows
   */
  apply(bookmark, generation, rows) {
    const held = this.#generations.get(generation) ?? new Map();
    for (const [id, entry] of rows) {
      if (entry) held.set(id, entry);
      else held.delete(id);
    }
    this.#generations.set(generation, held);
    for (const old of this.#generations.keys()) {
      if (old !== bookmark.shown && old !== bookmark.filling) this.#generations.delete(old);
    }
    if (rows.size && this.#listed?.generation === generation) this.#listed = null;
    this.bookmark = bookmark;
  }

  /** @protected */
  forget() {
    this.bookmark = this.#listed = null;
    this.#generations.clear();
  }
}
