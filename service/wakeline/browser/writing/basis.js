/**
 * Which rows a new write refers to. It must never reach other rows that come to have their ids.
 *
 * That can happen after a restore, or when a create is refused because somebody else has the key that it
 * gave. Few values are known to be references. So each that equals the id of a row counts as one, unless the
 * feeds' descriptions rule that out.
 */

import { isObject, scalarsIn } from "../json.js";
import { keyPropertyOf, layoutOf } from "../reading/bookmark.js";
import { coveredOf, shownOf } from "../stores/copy.js";
import { isTemporary } from "./batch.js";
import { creatorOf, shownId } from "./overlays.js";
import { spelledId } from "./spelling.js";
import { isHandedBack } from "./write.js";

/** @import { Layout } from "../reading/bookmark.js" */
/** @import { Draft } from "../stores/copy.js" */
/** @import { Basis, StoredCall, StoredWrite } from "./write.js" */

/**
 * @typedef {object} Mention
 * @property {string} text
 * @property {StoredCall} call
 * @property {string} name Of the property that holds it: `id` for the entity that the call changes, and empty
 *   where there is none.
 */

const LONGEST_ID = 500;

/**
 * @param {Draft} draft
 * @param {StoredCall[]} calls
 * @param {StoredWrite[]} earlier The user's writes, oldest first.
 * @param {number} before Of those that were handed back, only the ones before this place count.
 * @returns {Basis}
 */
export function basisOf(draft, calls, earlier, before) {
  const mentions = calls.flatMap((call) => mentionsIn(draft, call));
  const texts = [...new Set(mentions.map(({ text }) => text))].sort();
  /** @type {Basis} */
  const { seen, assumed } = { seen: {}, assumed: {} };
  const handedBack = earlier.filter((write) => isHandedBack(write) && write.place < before);
  const creators = new Set();
  for (const [feed, { shownLayout: layout }] of Object.entries(draft.state.bookmarks)) {
    const ids = new Set(texts.map((text) => spelledId(layout, text)));
    const unmade = createsAmong(handedBack, feed, ids);
    for (const id of ids) {
      const [isShown, under] = [draft.get(shownOf(feed), id), draft.get(coveredOf(feed), id)];
      const creator = creatorOf(draft, under);
      if (isShown && under?.synced !== null) {
        if (layout?.history) (seen[layout.history] ??= []).push(id);
      } else if (isShown && creator?.temporary && creator.id !== id) assumed[`${creator.id}`] = id;

      // Where a row shows under the id of a create that was handed back, the application means that row.
      const place = creator ? !creator.temporary && under.setBy.id[0] : !isShown && unmade.get(id);
      if (!place || isTemporary(id)) continue;
      const equal = mentions.filter(({ text }) => spelledId(layout, text) === id);
      if (equal.some((mention) => mayName(draft, mention, feed))) creators.add(place);
    }
    for (const call of layout && layout.key.length > 1 ? calls : []) {
      for (const { place } of createsKeyedBy(draft, call, feed, earlier)) creators.add(place);
    }
  }
  return { seen, assumed, ...(creators.size && { creators: [...creators] }) };
}

/** @type {(draft: Draft, call: StoredCall) => Mention[]} */
function mentionsIn(draft, call) {
  const { feed, method, body, id = "" } = call;
  const path = call.path.split("/").filter(Boolean).map(decoded);
  const hasTarget = feed !== undefined && method !== "POST";
  const target = hasTarget ? [isTemporary(id) ? id : shownId(draft, feed, id)] : [];
  const values = Object.entries(feed !== undefined && isObject(body) ? body : { "": body });
  values.push(["", hasTarget ? path.slice(0, -1) : path], ["id", target]);
  return values
    .flatMap(([name, value]) => [...scalarsIn(value), ...keysIn(value)].map((text) => ({ text, call, name })))
    .filter(({ text }) => text.length <= LONGEST_ID);
}

/** @type {(writes: StoredWrite[], feed: string, ids: Set<unknown>) => Map<unknown, number>} Places by id. */
function createsAmong(writes, feed, ids) {
  const places = new Map();
  for (const { place, calls } of writes) {
    for (const call of calls)
      if (call.method === "POST" && call.feed === feed && ids.has(call.id)) places.set(call.id, place);
  }
  return places;
}

/**
 * Whether a value that equals the id of a row in `feed` may stand for that row.
 *
 * @type {(draft: Draft, mention: Mention, feed: string) => boolean}
 */
function mayName(draft, mention, feed) {
  const { text, call, name } = mention;
  const [own, other] = [layoutOf(draft, call.feed), layoutOf(draft, feed)];
  const shows = (/** @type {string} */ feed) =>
    draft.get(shownOf(feed), spelledId(layoutOf(draft, feed), text));
  if (call.method !== "POST" && name === "id")
    return isSameEntity(draft, call, feed) || !shows(`${call.feed}`);
  if (isOwnKey(draft, mention, feed)) return false;
  const kind = own?.properties[name];
  if (kind === "float" || kind === "decimal") return (other?.properties.id ?? kind) === kind;
  const feeds = Object.keys(draft.state.bookmarks);
  const joined = feeds
    .flatMap((feed) => joinsIn(layoutOf(draft, feed)))
    .flatMap(([ours, theirs]) => (ours.entity === own?.entity && ours.name === name ? [theirs] : []));
  if (!other?.entity || joined.some(({ entity }) => entity === other.entity)) return true;
  // Two entities may be of one table. So a relation to another explains a value only if it has that row.
  return !feeds.some((feed) => {
    const layout = layoutOf(draft, feed);
    const keys = ["id", keyPropertyOf(layout)];
    return joined.some(({ entity, name }) => entity === layout?.entity && keys.includes(name)) && shows(feed);
  });
}

/**
 * Where a key has several columns: the writes on their way that create a row of which the call holds the
 * whole key.
 *
 * @type {(draft: Draft, call: StoredCall, feed: string, earlier: StoredWrite[]) => StoredWrite[]}
 */
function createsKeyedBy(draft, call, feed, earlier) {
  const [key, mentions] = [layoutOf(draft, feed)?.key ?? [], mentionsIn(draft, call)];
  const [all, others] = [mentions, mentions.filter((mention) => !isOwnKey(draft, mention, feed))].map(
    (some) => new Set(some.map(({ text }) => text.toLowerCase())),
  );
  const isNamed = (/** @type {StoredCall} */ { method, feed: its, body }) =>
    method === "POST" &&
    its === feed &&
    key.every((name) => all.has(String(body[name]).toLowerCase())) &&
    key.some((name) => others.has(String(body[name]).toLowerCase()));
  return earlier.filter((write) => !isHandedBack(write) && write.calls.some(isNamed));
}

/**
 * The two sides of each relation by one column, both ways round.
 *
 * @param {Layout | undefined} holder
 * @returns {{entity: string | undefined, name: string}[][]}
 */
function joinsIn(holder) {
  return Object.values(holder?.nested ?? {}).flatMap((relation) => {
    const pairs = Object.entries(relation.on);
    if (pairs.length !== 1) return joinsIn(relation);
    const theirs = { entity: relation.entity, name: pairs[0][0] };
    const ours = { entity: holder?.entity, name: pairs[0][1] };
    return [[ours, theirs], [theirs, ours], ...joinsIn(relation)];
  });
}

/**
 * To give the same key to another new row is not to refer to the first.
 *
 * @type {(draft: Draft, mention: Mention, feed: string) => boolean}
 */
function isOwnKey(draft, { call, name }, feed) {
  const isKey = call.method === "POST" && ["id", ...(layoutOf(draft, call.feed)?.key ?? [])].includes(name);
  return isKey && isSameEntity(draft, call, feed);
}

/** @type {(draft: Draft, call: StoredCall, feed: string) => boolean} */
function isSameEntity(draft, call, feed) {
  const entity = layoutOf(draft, feed)?.entity;
  return call.feed === feed || (entity !== undefined && entity === layoutOf(draft, call.feed)?.entity);
}

/** @type {(value: unknown) => string[]} Those of its objects, at any depth. */
function keysIn(value) {
  if (Array.isArray(value)) return value.flatMap(keysIn);
  return isObject(value) ? [...Object.keys(value), ...keysIn(Object.values(value))] : [];
}

/** @param {string} segment */
function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment;
  }
}
