/** What each event does to the queued writes, within one change of the copy. Nothing here does I/O. */

import { Rejection, recordOf } from "../errors.js";
import { randomId } from "../platform.js";
import { layoutOf } from "../reading/bookmark.js";
import { IDS, WRITES } from "../stores/copy.js";
import { isOwn } from "../users.js";
import { basisOf, completed, noteNames } from "./basis.js";
import { batchOf, borrowedIds, createdBy, keyIn, retargeted } from "./batch.js";
import { Overlays, aliasOf } from "./overlays.js";
import {
  NEXT_STATE,
  forgottenAt,
  isDone,
  isForgotten,
  isHandedBack,
  isOnItsWay,
  isUndone,
  isUnsent,
} from "./write.js";

/** @import { Draft } from "../stores/copy.js" */
/** @import { Queue } from "./queue.js" */
/** @import { StoredCall, StoredWrite, WriteEvent } from "./write.js" */

const UNRESOLVED =
  "It holds an id or a unique value from a write that was handed back or dismissed, or did not answer its id.";
const RENUMBERED =
  "It mentions the id of a new entity, which has another id since the database was restored.";

export class Outbox {
  #draft;
  #queue;
  /** @type {Map<string, StoredWrite | null>} What the queue does not know yet. */
  #changed = new Map();
  /** @type {StoredWrite[]} As they were before they were lost. */
  #lost = [];

  /**
   * @param {Draft} draft
   * @param {Queue} queue As it was before the draft.
   */
  constructor(draft, queue) {
    this.#draft = draft;
    this.#queue = queue;
    this.overlays = new Overlays(draft);
  }

  /**
   * @param {number | string} place
   * @returns {StoredWrite | undefined}
   */
  at(place) {
    return this.#draft.get(WRITES, String(place));
  }

  /** @param {string} key Finds only the present user's. */
  withKey(key) {
    const id = this.#queue.isFor(this.#draft.state) ? this.#queue.idOf(key) : undefined;
    return id ? this.at(id) : this.#own().find((write) => write.key === key);
  }

  /**
   * @param {string} key
   * @param {StoredCall[]} made
   * @param {number} [firstPlace] Where a write that is tried again has stood.
   */
  add(key, made, firstPlace = Infinity) {
    const { overlays } = this;
    this.#layIfLifted();
    const place = this.#draft.state.lastPlace + 1;
    this.#draft.state = { ...this.#draft.state, lastPlace: place };
    const basis = basisOf(this.#draft, made, firstPlace);
    const [id, { user }] = [String(place), this.#draft.state];
    /** @type {StoredWrite} */
    const write = { id, place, key, user, state: "queued", calls: [...made], basis, queuedAt: Date.now() };
    if (this.#refuseOrphan(write, (id) => overlays.isLaid(id))) return noteNames(this.#draft, write);
    for (const [index, call] of made.entries()) {
      write.calls[index] = overlays.withSeen(call);
      overlays.lay(write, index);
    }
    this.#put(write);
    noteNames(this.#draft, write);
  }

  /**
   * Moves a write by the table. The caller lifts the overlays if what they show is to follow.
   *
   * @param {StoredWrite} write
   * @param {WriteEvent} event
   * @param {Error} [reason] Should it be handed back.
   */
  apply(write, event, reason) {
    const state = NEXT_STATE[write.state][event];
    if (!state) return write;
    const next = { ...write, state };
    if (state === "queued") {
      this.#dropKeys(write);
      next.sentAt = next.batch = next.results = next.keepUntil = undefined;
    } else if (state === "applied") next.error = undefined;
    else if (state === "refused" && reason) next.error = recordOf(reason);
    else if (state === "uncertain") {
      const message = `This write was sent, and may or may not have been applied. ${reason?.message}`;
      next.error = { code: "UNCERTAIN", message };
    } else if (isDone(next)) {
      // For as long as the service can say whether it still has the write, its ids stay good.
      const madeIds = state === "settled" && write.calls.some(({ method, id }) => method === "POST" && id);
      next.keepUntil = madeIds ? Math.min(forgottenAt(this.#draft.state, write), Number.MAX_SAFE_INTEGER) : 0;
    }
    this.#put(next);
    return next;
  }

  /**
   * Notes that a write is about to be sent. Its calls are fixed from then on, as its key demands.
   *
   * @param {StoredWrite} write
   * @returns {StoredWrite | undefined} It, with its batch. Nothing if it is handed back instead.
   */
  beginAttempt(write) {
    if (isForgotten(this.#draft.state, write)) {
      return void this.apply(write, "unverifiable", new Error("The service keeps its key no longer."));
    }
    if (write.state === "queued") {
      write = completed(this.#draft, write, true);
      const calls = write.calls.map((call) => (call.seenFrom ? this.#withOutcomes(write, call) : call));
      if (this.#refuseOrphan({ ...write, calls }, () => false)) return undefined;
      const batch = batchOf(calls, (feed) => layoutOf(this.#draft, feed), this.#findKey);
      write = { ...write, calls, sentAt: Date.now(), batch };
    }
    this.apply(write, "send");
    return write;
  }

  /**
   * @param {StoredWrite} write
   * @param {any[]} results
   */
  acknowledge(write, results) {
    if (this.apply({ ...write, results }, "acknowledged").state === write.state) return;
    for (const [index, { method, feed, id, temporary }] of write.calls.entries()) {
      const stored = keyIn(results[index], layoutOf(this.#draft, feed));
      if (method !== "POST" || feed === undefined || !id || !stored) continue;
      if (!temporary && (stored.realId === id || this.#findKey(id))) continue;
      const name = temporary ? id : aliasOf(feed, id);
      this.#draft.set(IDS, name, { id: name, place: write.place, user: write.user, ...stored });
    }
  }

  /**
   * @param {string[]} keys Of writes that the service acknowledged, and no longer has. They are queued again.
   */
  lose(keys) {
    const lost = keys.flatMap((key) => this.withKey(key) ?? []);
    for (const write of lost) this.apply(write, "lost");
    this.#lost.push(...lost);
    if (lost.length) this.overlays.lift();
    return lost.length;
  }

  /** @param {StoredWrite} write A settled one. Its temporary ids end with the next sweep. */
  letGo(write) {
    this.#put({ ...write, keepUntil: 0 });
  }

  /** @param {StoredWrite} write */
  dismiss(write) {
    if (isOnItsWay(write)) this.overlays.lift();
    this.apply(write, "dismiss");
    this.sweep();
  }

  /**
   * The new write takes the key, so one that was applied after all is not applied again.
   *
   * @param {StoredWrite} write
   * @param {StoredCall[]} calls
   */
  retry(write, calls) {
    this.apply({ ...write, key: randomId() }, "dismiss");
    this.add(write.key, calls, write.place);
  }

  /** Deletes the settled and dismissed writes that no other can need any more. */
  sweep(until = Date.now()) {
    const isWaiting = (/** @type {StoredWrite} */ write) => isUnsent(write) && !this.#changed.has(write.id);
    if (this.#queue.isFor(this.#draft.state) && this.#queue.open.findLast(isWaiting)) return;
    if (this.#current([], isUnsent).length) return;
    const isExpired = (/** @type {StoredWrite} */ { keepUntil = Infinity }) => keepUntil <= until;
    const expired = [...this.#queue.done.values()].filter(isExpired);
    for (const write of this.#current(expired, isExpired)) this.#delete(write);
  }

  /**
   * @param {boolean} discard
   * @returns {number} How many of the user's writes were unsent.
   */
  leave(discard) {
    const unsent = this.#open().filter(isUnsent).length;
    if (discard) for (const write of this.#own()) this.#delete(write);
    else this.sweep(Number.MAX_SAFE_INTEGER);
    const { state } = this.#draft;
    // Their name on this device may go to another caller now.
    if (state.user && !this.#open().some(isOnItsWay)) {
      this.#draft.state = { ...state, callers: { ...state.callers, [state.user]: null } };
    }
    return unsent;
  }

  /**
   * Gives `user` the writes that were kept under another name.
   *
   * @param {string | null} earlier
   * @param {string} user
   */
  handOver(earlier, user) {
    for (const write of [...this.#draft.rows(WRITES)].filter((write) => write.user === earlier)) {
      this.overlays.lift();
      this.#put({ ...write, user });
      // Each caller has keys of their own, so sending it again could apply it twice.
      if (!earlier) this.apply({ ...write, user }, "unverifiable", new Error("That was before signing in."));
    }
  }

  /** Ends the change. */
  finish() {
    for (const write of this.#lost) this.overlays.dropCreated(write);
    this.#layIfLifted();
  }

  /** A write that refers to an entity that will never be is refused here, so no orphan shows. */
  #layIfLifted() {
    if (!this.overlays.isLifted) return;
    this.overlays.isLifted = false;
    const coming = new Set();
    for (const stored of this.#own(({ state }) => state !== "settled")) {
      const write = completed(this.#draft, stored);
      if (write !== stored) this.#put(write);
      noteNames(this.#draft, write);
      if (!isOnItsWay(write) || this.#refuseOrphan(write, (id) => coming.has(id))) continue;
      if (isUnsent(write)) for (const id of createdBy(write.calls)) coming.add(id);
      for (const index of write.calls.keys()) this.overlays.lay(write, index);
    }
  }

  /**
   * Hands back a write that names an entity which neither has a key nor is yet to get one.
   *
   * @param {StoredWrite} write
   * @param {(temporary: string) => boolean} isComing
   */
  #refuseOrphan(write, isComing) {
    if (write.state !== "queued") return false;
    const unresolved = borrowedIds(write.calls).find((id) => !isComing(id) && !this.#findKey(id));
    const renumbered = Object.entries(write.basis.assumed).some(
      ([temporary, id]) => !isComing(temporary) && this.#findKey(temporary)?.realId !== id,
    );
    // A row that has the unique value which a refused write gave is somebody else's.
    const creators = write.basis.creators?.map((place) => this.at(place));
    const isUnmade = creators?.some((creator) => isUndone(creator) || isHandedBack(creator));
    if (unresolved || isUnmade) {
      const details = unresolved ? { id: unresolved } : {};
      this.apply(write, "orphaned", new Rejection("UNRESOLVED_ID", UNRESOLVED, { details }));
    } else if (renumbered) this.apply(write, "orphaned", new Rejection("ROW_REPLACED", RENUMBERED));
    return Boolean(unresolved || isUnmade || renumbered);
  }

  /**
   * An update as it is sent, now that the calls whose values it saw have their outcomes.
   *
   * One that was undone never stores its value, so the update expects what that call saw in its turn. One that
   * was applied has stored its value in a spelling of the service's, and maybe under another id. It stays in
   * `seenFrom`, since after a restore it may have another outcome.
   *
   * @param {StoredWrite} write
   * @param {StoredCall} call
   * @returns {StoredCall}
   */
  #withOutcomes(write, call) {
    const [seen, seenFrom] = [{ ...call.seen }, { ...call.seenFrom }];
    for (const name of Object.keys(seenFrom)) {
      for (let setter; Object.hasOwn(seenFrom, name) && (setter = this.at(seenFrom[name][0])); ) {
        const index = seenFrom[name][1];
        const values = isUndone(setter) ? setter.calls[index].seen : setter.results?.[index];
        if (values && Object.hasOwn(values, name)) seen[name] = values[name];
        if (setter.place === write.place) delete seen[name]; // That call checks the row.
        if (!isUndone(setter)) break;
        const earlier = setter.calls[index].seenFrom?.[name];
        if (earlier) seenFrom[name] = earlier;
        else delete seenFrom[name];
      }
    }
    const id = this.overlays.storedId(`${call.feed}`, `${call.id}`);
    return { ...retargeted(call, id), seen, seenFrom };
  }

  /** @type {(temporary: string) => (import("./batch.js").NewKey & {place: number}) | undefined} */
  #findKey = (temporary) => this.#draft.get(IDS, temporary);

  /** @returns {StoredWrite[]} The present user's that the application sees, oldest first. */
  #open() {
    return this.#current(this.#queue.open, (write) => !isDone(write));
  }

  /** @param {(write: StoredWrite) => boolean} [isWanted] */
  #own(isWanted = () => true) {
    return this.#current([...this.#queue.open, ...this.#queue.done.values()].filter(isWanted), isWanted);
  }

  /**
   * @param {StoredWrite[]} queued All that the queue has of those that are wanted.
   * @param {(write: StoredWrite) => boolean} isWanted
   * @returns {StoredWrite[]}
   */
  #current(queued, isWanted) {
    const { state } = this.#draft;
    const writes = this.#queue.isFor(state)
      ? [...queued.filter(({ id }) => !this.#changed.has(id)), ...this.#changed.values()]
      : [...this.#draft.rows(WRITES)];
    return writes
      .filter((write) => write && isOwn(state, write) && isWanted(write))
      .sort((a, b) => a.place - b.place);
  }

  /** @param {StoredWrite} write */
  #put(write) {
    this.#draft.set(WRITES, write.id, write);
    this.#changed.set(write.id, write);
  }

  /** @param {StoredWrite} write */
  #delete(write) {
    this.#dropKeys(write);
    this.#draft.set(WRITES, write.id, null);
    this.#changed.set(write.id, null);
  }

  /** @param {StoredWrite} write */
  #dropKeys({ calls, place }) {
    for (const { method, feed, id, temporary } of calls) {
      if (method !== "POST" || feed === undefined || !id) continue;
      const name = temporary ? id : aliasOf(feed, id);
      if ([place, 0].includes(this.#draft.get(IDS, name)?.place)) this.#draft.set(IDS, name, null);
    }
  }
}
