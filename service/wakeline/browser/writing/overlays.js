/**
 * Showing writes before the feeds do. Nothing here does I/O.
 *
 * They are laid into the shown tables themselves, so that a store needs to know nothing of them and any SQL
 * sees them. Each synced row that they cover is put aside. A new write is laid on top. To store a reply or
 * undo a write, all are lifted and laid again within one change, so no reader sees a table without them.
 */

import { isObject, unrounded } from "../json.js";
import { keyPropertyOf, layoutOf, restartFeed } from "../reading/bookmark.js";
import { IDS, NAMES, WRITES, coveredOf, shownOf } from "../stores/copy.js";
import { isTemporary, keyIn, retargeted, withKeys } from "./batch.js";
import { holdersOf, withRelations } from "./nesting.js";
import { spelled, spelledId } from "./spelling.js";

/** @import { Contents, Draft } from "../stores/copy.js" */
/** @import { Entry } from "../types/index.js" */
/** @import { CallAt, StoredCall, StoredWrite } from "./write.js" */

/**
 * @typedef {object} Covered
 * @property {string} id
 * @property {Entry | null} synced Null under an entity that a write creates.
 * @property {Record<string, CallAt>} setBy The call whose value each property shows. That of `id` created it.
 */

/**
 * @type {(feed: string, id: string) => string} Names a key that the service has stored in another spelling.
 */
export const aliasOf = (feed, id) => JSON.stringify([feed, id]);

/**
 * The id that an entity shows under. `id` may be temporary, or spelled as it was given to `create`.
 *
 * @param {Contents} copy
 * @param {string} feed
 * @param {string} id
 */
export function shownId(copy, feed, id) {
  if (copy.get(shownOf(feed), id)) return id;
  if (isTemporary(id)) return copy.get(IDS, id)?.realId ?? id;
  const respelled = spelledId(layoutOf(copy, feed), id);
  return copy.get(shownOf(feed), respelled)
    ? respelled
    : (copy.get(IDS, aliasOf(feed, respelled))?.realId ?? respelled);
}

/** @type {(draft: Draft, under: Covered | undefined) => StoredCall | undefined} */
export function creatorOf(draft, under) {
  const [place, index] = under?.setBy.id ?? [];
  return place ? draft.get(WRITES, String(place))?.calls[Number(index)] : undefined;
}

export class Overlays {
  #draft;
  /** While it is true the tables hold only synced rows, and they and their user may change. */
  isLifted = false;

  /** @param {Draft} draft */
  constructor(draft) {
    this.#draft = draft;
  }

  lift() {
    if (this.isLifted) return;
    this.isLifted = true;
    for (const { id } of [...this.#draft.rows(NAMES)]) this.#draft.set(NAMES, id, null);
    for (const feed of Object.keys(this.#draft.state.bookmarks)) {
      for (const { id, synced } of [...this.#draft.rows(coveredOf(feed))]) {
        this.#draft.set(shownOf(feed), id, synced);
        this.#draft.set(coveredOf(feed), id, null);
      }
    }
  }

  /**
   * A feed may have brought the rows of a write before a restore undid it. They would show beside the write
   * until the feed has been read anew.
   *
   * @param {StoredWrite} write With the results that it had. The overlays are lifted.
   */
  dropCreated({ calls, results = [] }) {
    for (const [index, { method, feed }] of calls.entries()) {
      const id = keyIn(results[index], layoutOf(this.#draft, feed))?.realId;
      if (method !== "POST" || feed === undefined || !id || !this.#draft.get(shownOf(feed), id)) continue;
      if (!this.#draft.state.bookmarks[feed].isReplacing)
        restartFeed(this.#draft, feed, { rereadCause: "restored" });
      this.#draft.set(shownOf(feed), id, null);
    }
  }

  /**
   * @param {string} temporary Returns whether an entity shows under that id, or did until a write deleted it.
   */
  isLaid(temporary) {
    return Object.keys(this.#draft.state.bookmarks).some((feed) => this.#covered(feed, temporary));
  }

  /** @type {(feed: string, id: string) => string} The id to send. A temporary one stays as it is. */
  storedId(feed, id) {
    if (isTemporary(id)) return id;
    const shown = shownId(this.#draft, feed, id);
    // An entity may still show under the id that it was given, though the service has answered with another.
    const isSynced = this.#covered(feed, shown)?.synced !== null;
    return isSynced ? shown : (this.#draft.get(IDS, aliasOf(feed, shown))?.realId ?? shown);
  }

  /**
   * A new call, with the id that its entity is stored under, and the values that an update sees.
   *
   * @param {StoredCall} call
   * @returns {StoredCall}
   */
  withSeen(call) {
    const { feed, method } = call;
    if (feed === undefined || call.id === undefined) return call;
    if (method === "POST") return { ...call, id: spelledId(layoutOf(this.#draft, feed), call.id) };
    const id = shownId(this.#draft, feed, call.id);
    const [shown = {}, under] = [this.#draft.get(shownOf(feed), id), this.#covered(feed, id)];
    /** @type {StoredCall} */
    const noted = { ...retargeted(call, this.storedId(feed, call.id)), seenFrom: {} };
    if (call.expect) noted.expect = unrounded(call.expect, shown);
    if (method !== "PATCH") return noted;
    noted.body = unrounded(call.body, shown);
    for (const name of Object.keys(call.body)) {
      if (under && Object.hasOwn(under.setBy, name))
        noted.seenFrom = { ...noted.seenFrom, [name]: under.setBy[name] };
      // The service is yet to fill in a new row. What it answers for the row is what is expected.
      if (Object.hasOwn(shown, name) && under?.synced !== null)
        noted.seen = { ...noted.seen, [name]: shown[name] };
    }
    return noted;
  }

  /**
   * @param {StoredWrite} write
   * @param {number} index
   */
  lay(write, index) {
    const draft = this.#draft;
    const { feed, method, ...call } = write.calls[index];
    if (feed === undefined || call.id === undefined || !draft.state.bookmarks[feed]) return;
    const [layout, isNew] = [layoutOf(draft, feed), method === "POST"];
    // Until all are laid again, an entity that has its key may still show under its temporary id.
    const findKey = (/** @type {string} */ id) => (this.isLaid(id) ? undefined : draft.get(IDS, id));
    const given = withKeys({ ...call.show, ...call.body }, layout, findKey);
    const result = isObject(write.results?.[index]) ? write.results[index] : {};
    const isShown = (/** @type {string} */ name) =>
      !layout?.nested?.[name] && (name in given || (isNew && name in (layout?.properties ?? result)));
    const stored = Object.fromEntries(Object.entries(result).filter(([name]) => isShown(name)));
    const id = isNew && result.id ? String(result.id) : shownId(draft, feed, call.id);
    const key = isNew && { [keyPropertyOf(layout)]: findKey(call.id)?.key ?? id };
    const values = { ...spelled(layout, { ...key, ...given }), ...stored, id };

    const before = draft.get(shownOf(feed), id);
    const edit = { entity: layout?.entity, id, before, values: method === "DELETE" ? null : values };
    if (before || isNew) {
      const after = edit.values && withRelations(draft, { ...before, ...values }, layout, values, isNew);
      const names = isNew ? Object.keys({ ...layout?.properties, ...values }) : Object.keys(given);
      this.#show(
        feed,
        id,
        after,
        names.filter((name) => isNew || name !== "id"),
        [write.place, index],
      );
    }
    for (const [feed, holder] of holdersOf(draft, edit, (feed, id) => this.#shownBy(feed, id))) {
      this.#show(feed, holder.id, holder, [], [write.place, index]);
    }
  }

  /** @type {(feed: string, id: string, entry: any, names: string[], by: CallAt) => void} */
  #show(feed, id, entry, names, by) {
    const { synced = this.#draft.get(shownOf(feed), id) ?? null, setBy = {} } = this.#covered(feed, id) ?? {};
    const set = Object.fromEntries(names.map((name) => [name, by]));
    this.#draft.set(coveredOf(feed), id, { id, synced, setBy: { ...setBy, ...set } });
    this.#draft.set(shownOf(feed), id, entry);
  }

  /** @type {(feed: string, id: string) => object} What the application itself shows with a new entity. */
  #shownBy(feed, id) {
    return creatorOf(this.#draft, this.#covered(feed, id))?.show ?? {};
  }

  /** @type {(feed: string, id: string) => Covered | undefined} */
  #covered(feed, id) {
    return this.#draft.get(coveredOf(feed), id);
  }
}
