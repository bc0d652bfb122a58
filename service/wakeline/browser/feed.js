/** Keeping a copy in step with a feed: send the last token, apply the parts, keep the new token. */

import { afterExpiry, afterReply, isCaughtUp, resume } from "./bookmark.js";
import { MemoryCopy } from "./copy.js";
import { readReply } from "./reply.js";
import { delayMs, isExpiry, isPassing, pause } from "./retry.js";
import { Source } from "./source.js";

/**
 * @typedef {object} FeedOptions
 * @property {MemoryCopy} [copy] A new `MemoryCopy` by default.
 * @property {string} [criteria] RSQL, where the route is open to it.
 * @property {string} [sort] Such as `CREATED:desc`.
 * @property {number} [limit] The most parts in one reply.
 * @property {boolean} [stop] Read one window, and after it only changes.
 */

/**
 * @template {import("./copy.js").Entry} T
 * @typedef {object} Snapshot
 * @property {readonly T[]} entries In no promised order.
 * @property {"idle" | "syncing" | "live" | "retrying" | "failed"} status
 * @property {Error | null} error The cause, while retrying or failed.
 * @property {number | null} syncedAt When the copy last caught up, in epoch milliseconds.
 * @property {number} downloadedBytes The size of the replies that this feed object has read.
 */

/** @typedef {import("./bookmark.js").Reply} Reply */
/** @typedef {{signal?: AbortSignal}} Abortable */

const LEAST_EMPTY_WAIT_MS = 1000;
const ATTEMPTS = 5;

/** @template {import("./copy.js").Entry} T */
export class Feed {
  #transport;
  #copy;
  #source;
  #loaded = false;
  #downloadedBytes = 0;
  /** @type {Set<() => void>} */
  #listeners = new Set();
  /** @type {Map<symbol, Snapshot<T>["status"]>} What each running read is doing. */
  #reads = new Map();
  /** @type {Error | null} */
  #error = null;
  /** @type {Snapshot<T> | null} */
  #snapshot = null;

  /**
   * @param {import("./transport.js").Transport} transport
   * @param {string} path
   * @param {FeedOptions} options
   */
  constructor(transport, path, { copy = new MemoryCopy(), ...query }) {
    this.#transport = transport;
    this.#copy = copy;
    this.#source = new Source(transport.url(path), query);
  }

  /**
   * Calls `listener` whenever the snapshot changes, until the returned function is called.
   *
   * @param {() => void} listener
   */
  subscribe = (listener) => {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  };

  /**
   * The same object until something changes.
   *
   * @returns {Snapshot<T>}
   */
  getSnapshot = () => {
    const { shown, syncedAt } = resume(this.#copy.bookmark, this.#source.name);
    return (this.#snapshot ??= Object.freeze({
      entries: /** @type {readonly T[]} */ (this.#copy.entries(shown)),
      status: [...this.#reads.values()][0] ?? (this.#error ? "failed" : "idle"),
      error: this.#error,
      syncedAt,
      downloadedBytes: this.#downloadedBytes,
    }));
  };

  /**
   * Reads until the copy has caught up.
   *
   * @param {Abortable} [options]
   */
  async sync({ signal } = {}) {
    await this.#read({ until: isCaughtUp, attempts: ATTEMPTS, signal });
  }

  /**
   * Reads one window. If the token has expired, it reads on until the new copy is whole.
   *
   * @param {Abortable} [options]
   * @returns {Promise<boolean>} Whether there may be another.
   */
  async nextWindow({ signal } = {}) {
    const bookmark = () => resume(this.#copy.bookmark, this.#source.name);
    await this.#read({ until: () => bookmark().shown === bookmark().filling, attempts: ATTEMPTS, signal });
    return !bookmark().windowsRead;
  }

  /**
   * Catches up, then applies each change as it is committed. It outlasts any outage, resolves when
   * `signal` aborts, and rejects only on what asking again cannot mend.
   *
   * @param {Abortable} [options]
   */
  async follow({ signal } = {}) {
    try {
      await this.#read({ until: () => false, attempts: Infinity, signal });
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
  }

  /** @param {{until: (reply: Reply) => boolean, attempts: number, signal?: AbortSignal}} plan */
  async #read({ until, attempts, signal }) {
    const read = Symbol();
    let failures = 0;
    // Counted apart, and until the copy is whole: between two 410s the windows may well succeed.
    let expiries = 0;
    let live = false;
    try {
      await this.#load(read);
      for (;;) {
        const began = performance.now();
        /** @type {Reply | null} */
        let reply;
        try {
          reply = await this.#step(live, signal);
        } catch (error) {
          const expired = isExpiry(error);
          if (!expired && !isPassing(error)) throw error;
          const count = expired ? ++expiries : ++failures;
          if (count >= attempts) throw error;
          const expected = expired && count === 1;
          this.#publish(read, expected ? "syncing" : "retrying", expected ? null : error);
          if (!expected) await pause(delayMs(count, error), signal);
          live = false;
          continue;
        }
        failures = 0;
        const waitedForNothing = live && reply?.changes.length === 0;
        if (reply) live = isCaughtUp(reply);
        if (live) expiries = 0;
        if (reply && until(reply)) break;
        this.#publish(read, live ? "live" : "syncing");
        // A cache, or a server that is shutting down, answers a wait at once.
        const early = began + LEAST_EMPTY_WAIT_MS - performance.now();
        if (waitedForNothing && early > 0) await pause(early, signal);
      }
    } catch (error) {
      this.#publish(read, null, signal?.aborted ? null : error);
      throw error;
    }
    this.#publish(read, null);
  }

  /** @param {symbol} read */
  async #load(read) {
    if (!this.#loaded) await this.#copy.load();
    this.#loaded = true;
    this.#publish(read, "syncing");
  }

  /**
   * Sends one request and stores its outcome.
   *
   * @param {boolean} wait
   * @param {AbortSignal} [signal]
   * @returns {Promise<Reply | null>} Null if another tab or read moved the copy first.
   */
  async #step(wait, signal) {
    const base = this.#copy.bookmark;
    const bookmark = resume(base, this.#source.name);
    const url = this.#source.url(bookmark, wait);

    const onBytes = (/** @type {number} */ count) => (this.#downloadedBytes += count);
    try {
      const reply = await readReply(this.#transport, url, { signal, onBytes });
      const next = afterReply(bookmark, reply, { stop: this.#source.stop, now: Date.now() });
      return (await this.#commit(base, next, reply.changes)) ? reply : null;
    } catch (error) {
      if (isExpiry(error)) await this.#commit(base, afterExpiry(bookmark), []);
      throw error;
    }
  }

  /** @type {MemoryCopy["commit"]} */
  async #commit(base, next, changes) {
    if (await this.#copy.commit(base, next, changes)) return true;
    const { source } = this.#copy.bookmark ?? next;
    if (source === next.source) return false;
    throw new TypeError(`This copy is in use for ${source}. Give each feed a copy of its own.`);
  }

  /**
   * @param {symbol} read
   * @param {Snapshot<T>["status"] | null} status Null once the read has ended.
   * @param {unknown} [error]
   */
  #publish(read, status, error = null) {
    if (status) this.#reads.set(read, status);
    else this.#reads.delete(read);
    this.#error = /** @type {Error | null} */ (error);
    this.#snapshot = null;
    // Each on its own, so that a listener that throws is reported and stops no other.
    for (const listener of this.#listeners) queueMicrotask(() => this.#listeners.has(listener) && listener());
  }
}
