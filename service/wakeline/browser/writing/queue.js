/** The present user's writes, kept in order in memory, so that no step has to go through the whole outbox. */

import { WRITES } from "../stores/copy.js";
import { hasHadUser, isOwn } from "../users.js";
import { isDone, isOnItsWay, publicWrite } from "./write.js";

/** @import { State, Store, Touched } from "../stores/copy.js" */
/** @import { QueuedWrite } from "../types/index.js" */
/** @import { StoredWrite } from "./write.js" */

/** @param {State} state */
const ownerOf = (state) => JSON.stringify([state.user, hasHadUser(state)]);

export class Queue {
  #copy;
  #owner = "";
  /** @type {StoredWrite[]} Those that the application sees, oldest first. */
  open = [];
  /** @type {QueuedWrite[]} The same, as it sees them. */
  #public = [];
  /** @type {readonly QueuedWrite[] | undefined} */
  #shown;
  /** @type {Map<string, StoredWrite>} Those that are settled or dismissed, by id. */
  done = new Map();
  /** @type {Map<string, string>} The id that last had each key. */
  #ids = new Map();

  /** @param {Store} copy */
  constructor(copy) {
    this.#copy = copy;
    this.#refresh(null);
    copy.watch((touched) => this.#refresh(touched));
  }

  /** The same array for as long as the writes are the same. */
  get shown() {
    return (this.#shown ??= Object.freeze(this.#public.slice()));
  }

  get isSending() {
    return this.open.some(isOnItsWay);
  }

  /** @param {State} state Returns whether these are the writes of its user. */
  isFor(state) {
    return this.#owner === ownerOf(state);
  }

  /** @param {string} key */
  idOf(key) {
    return this.#ids.get(key);
  }

  /** @param {Touched} touched */
  #refresh(touched) {
    const copy = this.#copy;
    const ids = touched && this.isFor(copy.state) ? touched.get(WRITES) : null;
    if (ids !== null) {
      for (const id of ids ?? []) this.#put(id, copy.get(WRITES, id));
      return;
    }
    [this.#owner, this.open, this.#public, this.#shown] = [ownerOf(copy.state), [], [], undefined];
    this.done.clear();
    this.#ids.clear();
    for (const write of [...copy.rows(WRITES)].sort((a, b) => a.place - b.place)) this.#put(write.id, write);
  }

  /**
   * @param {string} id
   * @param {StoredWrite | undefined} stored
   */
  #put(id, stored) {
    const write = stored && isOwn(this.#copy.state, stored) ? stored : undefined;
    const at = this.#indexOf(Number(id));
    const wasOpen = this.open[at]?.id === id;
    const before = wasOpen ? this.open[at] : this.done.get(id);
    if (before && this.#ids.get(before.key) === id) this.#ids.delete(before.key);
    this.done.delete(id);
    if (write) this.#ids.set(write.key, id);
    if (write && isDone(write)) this.done.set(id, write);
    const now = write && !isDone(write) ? [write] : [];
    if (!wasOpen && !now.length) return;
    this.open.splice(at, Number(wasOpen), ...now);
    this.#public.splice(at, Number(wasOpen), ...now.map(publicWrite));
    this.#shown = undefined;
  }

  /** @param {number} place Returns where a write with that place is, or would be. */
  #indexOf(place) {
    let [low, high] = [0, this.open.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (this.open[middle].place < place) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
