/**
 * A copy that outlives the page, and that any number of tabs may share.
 *
 * Each tab reads from its own memory, and every commit gives the stored copy a new revision. A tab
 * writes only if the revision is still the one that it knows, checked in the transaction that
 * writes. Otherwise it drops its reply and takes over what the other tab stored. So the stored
 * entries and token always come from one unbroken chain of replies, and no tab waits for another.
 */

import { MemoryCopy } from "./copy.js";

/** @typedef {import("./bookmark.js").Bookmark} Bookmark */
/** @typedef {import("./copy.js").Rows} Rows */
/** @typedef {{entries: IDBObjectStore, heads: IDBObjectStore}} Stores */

/**
 * The last commit. `parent` and `touched` let a tab that is one commit behind read only that commit.
 *
 * @typedef {{bookmark: Bookmark, revision: string, parent?: string, touched: string[]}} Head
 */

const HEAD = "head";

export class IndexedDbCopy extends MemoryCopy {
  #name;
  /** @type {string | undefined} */
  #revision;
  /** @type {Promise<unknown>} */
  #turn = Promise.resolve();

  /** @param {string} name The IndexedDB database to keep it in; one for each feed and user. */
  constructor(name) {
    super();
    this.#name = name;
  }

  /** @override */
  async load() {
    await this.#inTurn(async () => {
      const adopt = await transact(this.#name, "readonly", async (stores) =>
        this.#read(stores, await resultOf(stores.heads.get(HEAD))),
      );
      adopt();
    });
  }

  /**
   * @override
   * @type {MemoryCopy["commit"]}
   */
  commit(base, next, changes) {
    return this.#inTurn(async () => {
      if (base !== this.bookmark) return false;
      const rows = this.rowsFor(next.filling, changes);
      const revision = crypto.getRandomValues(new Uint32Array(2)).join("-");
      const adopt = await transact(this.#name, "readwrite", async (stores) => {
        /** @type {Head | undefined} */
        const head = await resultOf(stores.heads.get(HEAD));
        if (head?.revision !== this.#revision) return this.#read(stores, head);
        write(stores, { bookmark: next, revision, parent: this.#revision, touched: [...rows.keys()] }, rows);
        return () => {
          this.apply(next, next.filling, rows);
          this.#revision = revision;
        };
      });
      adopt();
      return this.#revision === revision;
    });
  }

  /**
   * Reads what memory lacks, and returns the step that puts it there.
   *
   * @param {Stores} stores
   * @param {Head | undefined} head
   * @returns {Promise<() => void>}
   */
  async #read({ entries }, head) {
    if (!head) {
      return () => {
        this.forget();
        this.#revision = undefined;
      };
    }
    const { bookmark, parent, revision, touched } = head;
    const oneBehind = parent === this.#revision;
    const generations = oneBehind ? [bookmark.filling] : [...new Set([bookmark.shown, bookmark.filling])];
    const found = await Promise.all(
      generations.map(async (generation) => ({
        generation,
        rows: await (oneBehind ? readSome(entries, generation, touched) : readAll(entries, generation)),
      })),
    );
    return () => {
      if (!oneBehind) this.forget();
      for (const { generation, rows } of found) this.apply(bookmark, generation, rows);
      this.#revision = revision;
    };
  }

  /**
   * @template T
   * @param {() => Promise<T>} work
   */
  #inTurn(work) {
    const result = this.#turn.then(work);
    this.#turn = result.catch(() => {});
    return result;
  }
}

/**
 * @param {Stores} stores
 * @param {Head} head
 * @param {Rows} rows
 */
function write({ entries, heads }, head, rows) {
  const { shown, filling } = head.bookmark;
  entries.delete(IDBKeyRange.upperBound([shown]));
  if (shown + 1 < filling) entries.delete(IDBKeyRange.bound([shown + 1], [filling]));
  for (const [id, entry] of rows) {
    if (entry) entries.put(entry, [filling, id]);
    else entries.delete([filling, id]);
  }
  heads.put(head, HEAD);
}

/**
 * @param {IDBObjectStore} entries
 * @param {number} generation
 * @returns {Promise<Rows>}
 */
async function readAll(entries, generation) {
  const found = await resultOf(entries.getAll(IDBKeyRange.bound([generation], [generation + 1])));
  return new Map(found.map((entry) => [entry.id, entry]));
}

/**
 * @param {IDBObjectStore} entries
 * @param {number} generation
 * @param {string[]} ids
 * @returns {Promise<Rows>}
 */
async function readSome(entries, generation, ids) {
  const found = await Promise.all(ids.map((id) => resultOf(entries.get([generation, id]))));
  return new Map(ids.map((id, index) => [id, found[index] ?? null]));
}

/**
 * Resolves once the transaction has committed. The database is open only meanwhile, so an idle
 * tab never blocks its deletion.
 *
 * @template T
 * @param {string} name
 * @param {IDBTransactionMode} mode
 * @param {(stores: Stores) => Promise<T>} work
 */
async function transact(name, mode, work) {
  const opening = indexedDB.open(name, 1);
  opening.onupgradeneeded = () => {
    opening.result.createObjectStore("entries");
    opening.result.createObjectStore("heads");
  };
  const database = await resultOf(opening);
  try {
    const transaction = database.transaction(["entries", "heads"], mode);
    const committed = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () => reject(transaction.error);
    });
    const stores = { entries: transaction.objectStore("entries"), heads: transaction.objectStore("heads") };
    const working = work(stores);
    // Left alone, a transaction commits the writes that came before an exception.
    working.catch(() => transaction.abort()).catch(() => {});
    const [result] = await Promise.all([working, committed]);
    return result;
  } finally {
    database.close();
  }
}

/**
 * @template T
 * @param {IDBRequest<T>} request
 * @returns {Promise<T>}
 */
function resultOf(request) {
  return new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });
}
