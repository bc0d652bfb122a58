/**
 * A copy that outlives the page, and that any number of tabs may share.
 *
 * Each tab reads from its own memory, and every change gives the stored copy a new revision. The
 * transaction that writes first takes over what other tabs have stored, and only then decides what to
 * write. So no change is made from an old copy, and no tab waits for another.
 *
 * The store `entries` holds every row under `[shelf, id]`. `heads` holds the head, and under their
 * numbers the last steps that led to it, so that a tab which is a little behind reads only their rows.
 */

import { hasChannels, randomId } from "../platform.js";
import { pause } from "../retry.js";
import { MemoryCopy, NO_HEAD } from "./copy.js";
import { upgraded } from "./upgrade.js";

/** @import { Draft, Edits, Head, Row, Shelf } from "./copy.js" */

/** @typedef {{entries: IDBObjectStore, heads: IDBObjectStore}} Stores */
/** @typedef {{parent?: string, revision: string, touched: [Shelf, string[]][]}} Step */
/** @typedef {Head & {revision: string, step: number}} StoredHead */

/** A tab of an earlier release cannot open this format, which keeps it from sending another user's writes. */
const FORMAT = 2;
const HEAD = "head";
const KEPT_STEPS = 50;
/** Rows are cloned on the page's own thread, which gets a turn after so many. */
const ROWS_AT_ONCE = 2000;
/** How browsers fail a database that is closed under its user, as when the site's data is cleared. */
const CLOSED = [
  "AbortError",
  "InvalidStateError",
  "NotFoundError",
  "TransactionInactiveError",
  "UnknownError",
];
const ATTEMPTS = 4;
const PAUSE_MS = 100;

export class IndexedDbCopy extends MemoryCopy {
  #name;
  #id = randomId();
  /** @type {string | undefined} */
  #revision;
  #step = 0;
  #isProtected = false;
  /** @type {Promise<unknown>} */
  #turn = Promise.resolve();

  /** @param {string} name */
  constructor(name) {
    super();
    this.#name = name;
    this.sharedAs = `wakeline copy ${name}`;
  }

  /** @override */
  async load() {
    await this.#inTurn(() => transact(this.#name, "readonly", (stores) => this.#catchUp(stores)));
  }

  /**
   * @override
   * @template T
   * @param {(draft: Draft) => T} edit
   */
  change(edit) {
    return this.#inTurn(async () => {
      const revision = randomId();
      const { draft, result } = await transact(this.#name, "readwrite", async (stores) => {
        await this.#catchUp(stores);
        const draft = this.draft();
        const result = edit(draft);
        if (draft.isChanged) await this.#write(stores, draft.head, draft.edits, revision);
        return { draft, result };
      });
      if (!draft.isChanged) return result;
      this.#revision = revision;
      this.#step += 1;
      this.adopt(draft.head, draft.edits);
      const others = this.#channel();
      others?.postMessage(this.#id);
      others?.close();
      return result;
    });
  }

  /**
   * @override
   * @type {MemoryCopy["listen"]}
   */
  listen(listener, signal) {
    const others = this.#channel();
    if (!others) return;
    others.onmessage = ({ data }) => data !== this.#id && listener();
    signal.addEventListener("abort", () => others.close());
  }

  /** @override */
  protect() {
    // Else the browser may evict the copy to make room. Some ask the user, so nothing waits for the answer.
    if (!this.#isProtected) globalThis.navigator?.storage?.persist?.().catch(() => {});
    this.#isProtected = true;
  }

  #channel() {
    return hasChannels() ? new BroadcastChannel(`${this.sharedAs}`) : undefined;
  }

  /**
   * @param {Stores} stores
   * @param {Head} head
   * @param {Edits} edits
   * @param {string} revision
   */
  async #write({ entries, heads }, head, edits, revision) {
    let count = 0;
    for (const [shelf, rows] of edits) {
      for (const [id, row] of rows) {
        /** @type {IDBRequest} */
        const request = row ? entries.put(row, [shelf, id]) : entries.delete([shelf, id]);
        if (++count % ROWS_AT_ONCE === 0) await resultOf(request);
      }
    }
    const kept = new Set(Object.values(head.shelves));
    for (const shelf of Object.values(this.head.shelves))
      if (!kept.has(shelf)) entries.delete(rangeOf(shelf));
    const step = this.#step + 1;
    const touched = [...edits].map(([shelf, rows]) => [shelf, [...rows.keys()]]);
    heads.put({ parent: this.#revision, revision, touched }, step);
    heads.delete(step - KEPT_STEPS);
    heads.put({ ...head, revision, step }, HEAD);
  }

  /** @param {Stores} stores */
  async #catchUp({ entries, heads }) {
    /** @type {StoredHead | undefined} */
    const head = await resultOf(heads.get(HEAD));
    if (head?.revision === this.#revision) return;
    const { state, shelves, lastShelf } = head ?? NO_HEAD;
    const steps = head && this.#revision ? await this.#stepsTo(head, heads) : null;
    const edits = await Promise.all(
      Object.values(shelves).map(async (shelf) => {
        const rows = await (steps ? readTouched(entries, shelf, steps) : readAll(entries, shelf));
        return /** @type {const} */ ([shelf, rows]);
      }),
    );
    this.#revision = head?.revision;
    this.#step = head?.step ?? 0;
    this.adopt({ state, shelves, lastShelf }, new Map(edits), !steps);
  }

  /**
   * @param {StoredHead} head
   * @param {IDBObjectStore} heads
   * @returns {Promise<Step[] | null>} Null if those that are kept do not lead there from memory's revision.
   */
  async #stepsTo({ step, revision }, heads) {
    if (step <= this.#step) return null;
    /** @type {Step[]} */
    const steps = await resultOf(heads.getAll(IDBKeyRange.bound(this.#step + 1, step)));
    const unbroken = steps.every(({ parent }, at) => parent === (steps[at - 1]?.revision ?? this.#revision));
    return unbroken && steps.at(-1)?.revision === revision ? steps : null;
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

/** @param {Shelf} shelf */
function rangeOf(shelf) {
  return IDBKeyRange.bound([shelf], [shelf, []]); // An array sorts after every text.
}

/**
 * @param {IDBObjectStore} entries
 * @param {Shelf} shelf
 * @returns {Promise<Map<string, Row | null>>}
 */
async function readAll(entries, shelf) {
  const rows = new Map();
  for (let range = rangeOf(shelf); ;) {
    const found = await resultOf(entries.getAll(range, ROWS_AT_ONCE));
    for (const row of found) rows.set(row.id, row);
    if (found.length < ROWS_AT_ONCE) return rows;
    range = IDBKeyRange.bound([shelf, found.at(-1).id], range.upper, true);
  }
}

/**
 * @param {IDBObjectStore} entries
 * @param {Shelf} shelf
 * @param {Step[]} steps
 * @returns {Promise<Map<string, Row | null>>}
 */
async function readTouched(entries, shelf, steps) {
  const ids = [...new Set(steps.flatMap(({ touched }) => new Map(touched).get(shelf) ?? []))];
  const found = await Promise.all(ids.map((id) => resultOf(entries.get([shelf, id]))));
  return new Map(ids.map((id, at) => [id, found[at] ?? null]));
}

/**
 * Resolves once the transaction has committed. The database is open only meanwhile, so an idle
 * tab never blocks its deletion.
 *
 * @template T
 * @param {string} name
 * @param {IDBTransactionMode} mode
 * @param {(stores: Stores) => Promise<T>} work Called again if the database had to be opened anew.
 * @returns {Promise<T>}
 */
async function transact(name, mode, work) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await transactOnce(name, mode, work);
    } catch (error) {
      if (!(error instanceof DOMException)) throw error;
      if (attempt === ATTEMPTS || !CLOSED.includes(error.name)) throw explained(error, name);
      await pause(attempt * PAUSE_MS);
    }
  }
}

/** @type {typeof transact} */
async function transactOnce(name, mode, work) {
  if (!globalThis.indexedDB)
    throw new TypeError("There is no IndexedDB here. Use a SqliteCopy or a MemoryCopy.");
  const opening = indexedDB.open(name, FORMAT);
  opening.onupgradeneeded = ({ oldVersion }) => {
    const transaction = /** @type {IDBTransaction} */ (opening.transaction);
    if (oldVersion) upgrade(storesOf(transaction)).catch(() => transaction.abort());
    else for (const store of ["entries", "heads"]) opening.result.createObjectStore(store);
  };
  const database = await resultOf(opening);
  try {
    // By default a commit is reported before it is on the disk, and a power cut would lose a queued write (G15).
    const transaction = database.transaction(["entries", "heads"], mode, { durability: "strict" });
    const committed = new Promise((resolve, reject) => {
      transaction.oncomplete = resolve;
      transaction.onabort = () =>
        reject(transaction.error ?? new DOMException("It was undone.", "AbortError"));
    });
    const working = work(storesOf(transaction));
    // Left alone, a transaction commits the writes that came before an exception.
    working.catch(() => transaction.abort()).catch(() => {});
    const [result] = await Promise.all([working, committed]);
    return result;
  } finally {
    database.close();
  }
}

/** @param {Stores} stores As an earlier release left them. Its entries stay where they are. */
async function upgrade({ entries, heads }) {
  const old = await resultOf(heads.get(HEAD));
  if (!old) return;
  const [writes, keys] = await Promise.all(
    ["writes", "new keys"].map((shelf) => resultOf(entries.getAll(rangeOf(shelf)))),
  );
  const { head, edits } = upgraded(old, writes, keys);
  for (const shelf of ["writes", "new keys"]) entries.delete(rangeOf(shelf));
  for (const [shelf, rows] of edits) for (const [id, row] of rows) entries.put(row, [shelf, id]);
  heads.clear();
  heads.put({ ...head, revision: randomId(), step: 0 }, HEAD);
}

/** @type {(error: DOMException, name: string) => DOMException} */
function explained(error, name) {
  const reason = {
    QuotaExceededError: `There is no room on this device for the copy ${name}. Nothing in it was changed.`,
    VersionError: `A newer version of the application has stored the copy ${name}. Reload the page.`,
  }[error.name];
  return reason ? new DOMException(`${reason} ${error.message}`.trim(), error.name) : error;
}

/** @param {IDBTransaction} transaction */
function storesOf(transaction) {
  return { entries: transaction.objectStore("entries"), heads: transaction.objectStore("heads") };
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
