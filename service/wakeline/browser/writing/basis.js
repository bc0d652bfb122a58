/**
 * Which rows a new write refers to. It must never reach other rows that come to have their names.
 *
 * A row's *name* is what it has in one of its table's unique keys. Another row can have it after a restore, or
 * when the write that gave it is refused because somebody else came first. Few values are known to be
 * references. So each that equals a name counts as one, unless the feeds' descriptions rule that out.
 *
 * The names that writes give are indexed among the overlays' records, and are lifted and laid with them. The
 * index is a tree: its root lists the keys, each level adds one column's value, and a leaf lists the writes.
 */

import { isObject, isSame, scalarsIn } from "../json.js";
import { keyPropertyOf, layoutOf } from "../reading/bookmark.js";
import { NAMES, WRITES, coveredOf, shownOf } from "../stores/copy.js";
import { isTemporary } from "./batch.js";
import { creatorOf, shownId } from "./overlays.js";
import { spelled, spelledId } from "./spelling.js";
import { isHandedBack, isOnItsWay } from "./write.js";

/** @import { Layout } from "../reading/bookmark.js" */
/** @import { Draft } from "../stores/copy.js" */
/** @import { Basis, CallAt, StoredCall, StoredWrite } from "./write.js" */

/**
 * @typedef {object} Mention
 * @property {string} text
 * @property {StoredCall} call
 * @property {string} name Of the property that holds it: `id` for the entity that the call changes, and empty
 *   where there is none.
 */
/** @typedef {[feed: string, properties: string[]]} UniqueKey */

const ROOT = "[]";
const LONGEST_NAME = 500;
/** Of the writes that give one name, only the last few are listed. */
const MOST_GIVERS = 8;

/** @type {(draft: Draft, write: StoredWrite) => void} Indexes the names that it gives. Writes come in order. */
export function noteNames(draft, write) {
  /** @type {(id: string, setBy: Record<string, CallAt>) => void} */
  const list = (id, setBy) => draft.set(NAMES, id, { id, synced: null, setBy });
  for (const [index, call] of write.calls.entries()) {
    for (const [key, values] of namesGivenBy(draft, call)) {
      const [keys, leaf] = [listed(draft, ROOT), nodeOf(key, values)];
      if (!keys[JSON.stringify(key)]) list(ROOT, { ...keys, [JSON.stringify(key)]: [0, 0] });
      for (let length = 1; length < values.length; length++) list(nodeOf(key, values.slice(0, length)), {});
      const earlier = Object.entries(listed(draft, leaf)).slice(1 - MOST_GIVERS);
      list(leaf, { ...Object.fromEntries(earlier), [write.key]: [write.place, index] });
    }
  }
}

/**
 * @param {Draft} draft
 * @param {StoredCall[]} calls
 * @param {number} before Of the writes that were handed back, only those before this place count.
 * @returns {Basis}
 */
export function basisOf(draft, calls, before) {
  const texts = [...new Set(calls.flatMap((call) => mentionsIn(draft, call)).map(({ text }) => text))].sort();
  /** @type {Basis} */
  const { seen, assumed } = { seen: {}, assumed: {} };
  for (const [feed, { shownLayout: layout }] of Object.entries(draft.state.bookmarks)) {
    for (const id of new Set(texts.map((text) => spelledId(layout, text)))) {
      if (!draft.get(shownOf(feed), id)) continue;
      const under = draft.get(coveredOf(feed), id);
      const creator = creatorOf(draft, under);
      if (under?.synced !== null) {
        if (layout?.history) (seen[layout.history] ??= []).push(id);
      } else if (creator?.temporary && creator.id !== id) assumed[`${creator.id}`] = id;
    }
  }

  const keys = keysOf(draft);
  const known = keys.filter((key) => uniqueOf(draft, key[0]) || isPrimary(draft, key));
  const creators = namesIn(draft, calls, known).flatMap(({ key, values, givers }) => {
    const handedBack = givers.findLast((write) => isHandedBack(write) && write.place < before);
    // Where a row shows under a name whose write was handed back, the application means that row.
    const giver = givers.findLast(isOnItsWay) ?? (handedBack && !showsRow(draft, key, values) && handedBack);
    return giver ? [giver.place] : [];
  });
  const unread = keys.map(([feed]) => feed).filter((feed) => !uniqueOf(draft, feed));
  return { seen, assumed, creators: distinct(creators), unread: distinct(unread.sort()) };
}

/**
 * Adds what could not be told when the write was queued, since some feeds' keys were not known.
 *
 * @type {(draft: Draft, write: StoredWrite, isLastChance?: boolean) => StoredWrite} The same one, if nothing.
 */
export function completed(draft, write, isLastChance = false) {
  const { creators = [], unread = [] } = write.basis;
  const feeds = unread.filter((feed) => isLastChance || uniqueOf(draft, feed));
  if (write.state !== "queued" || !feeds.length) return write;
  const keys = keysOf(draft).filter(([feed]) => feeds.includes(feed));
  const more = namesIn(draft, write.calls, keys).flatMap(({ givers }) => {
    const earlier = givers.filter(({ place }) => place < write.place);
    return (earlier.findLast(isOnItsWay) ?? earlier.at(-1))?.place ?? [];
  });
  const left = distinct(unread.filter((feed) => !feeds.includes(feed)));
  return { ...write, basis: { ...write.basis, creators: distinct([...creators, ...more]), unread: left } };
}

/**
 * Until the service has named a feed's keys, any property may be one.
 *
 * @type {(draft: Draft, call: StoredCall) => [UniqueKey, string[]][]}
 */
function namesGivenBy(draft, { feed, method, id = "", body, seen = {}, temporary }) {
  if (feed === undefined || !isObject(body)) return [];
  const layout = layoutOf(draft, feed);
  let [row, keys] = [body, uniqueOf(draft, feed) ?? Object.keys(body).map((name) => [name])];
  if (method === "PATCH") {
    keys = keys.filter((key) => key.some((name) => name in body && !isSame(body[name], seen[name])));
    row = { ...(keys.length && entryOf(draft, feed, id)), ...body };
  } else if (!temporary)
    [row, keys] = [{ ...body, [keyPropertyOf(layout)]: id }, [[keyPropertyOf(layout)], ...keys]];
  return keys.flatMap((key) => {
    // A column that the write leaves out, as one that a claim fills, may be left out by others too.
    const given = key.filter((name) => mayBeName(row[name]));
    if (!given.length || key.some((name) => row[name] === null || (name === "id" && !(name in row))))
      return [];
    return [[[feed, given], given.map((name) => spelledAs(layout, name, String(row[name])))]];
  });
}

/**
 * Each indexed name that a call may refer to, with the writes that gave it, oldest first.
 *
 * @param {Draft} draft
 * @param {StoredCall[]} calls
 * @param {UniqueKey[]} keys
 * @returns {{key: UniqueKey, values: string[], givers: StoredWrite[]}[]}
 */
function namesIn(draft, calls, keys) {
  return (keys.length ? calls : []).flatMap((call) => {
    const mentions = mentionsIn(draft, call);
    const leaves = keys.flatMap((key) => descend(draft, key, mentions).map((leaf) => ({ key, ...leaf })));
    return leaves
      .filter(({ key, found }) => mayName(draft, found, key))
      .map(({ key, values }) => {
        const givers = Object.entries(listed(draft, nodeOf(key, values))).flatMap(([held, [place]]) => {
          const write = draft.get(WRITES, String(place));
          return write?.key === held ? [write] : [];
        });
        return { key, values, givers };
      });
  });
}

/**
 * The leaves under `key` that these values lead to, each with the mentions that do.
 *
 * @type {(draft: Draft, key: UniqueKey, mentions: Mention[]) => {values: string[], found: Mention[]}[]}
 */
function descend(draft, key, mentions) {
  const [feed, properties] = key;
  if (properties.length > 1) mentions = [...mentions, ...mentions.flatMap(partsOfId)];
  /** @type {ReturnType<typeof descend>} */
  let paths = [{ values: [], found: [] }];
  for (const property of properties) {
    /** @type {Map<string, Mention[]>} */
    const equal = new Map();
    for (const each of mentions.filter(({ name }) => name === property || !properties.includes(name))) {
      const value = spelledAs(layoutOf(draft, feed), property, each.text);
      if (!equal.get(value)?.push(each)) equal.set(value, [each]);
    }
    paths = paths.flatMap(({ values, found }) =>
      [...equal]
        .filter(([value]) => draft.get(NAMES, nodeOf(key, [...values, value])))
        .map(([value, holders]) => ({ values: [...values, value], found: [...found, ...holders] })),
    );
  }
  return paths;
}

/**
 * To give the same name to another row is not to refer to the first.
 *
 * @type {(draft: Draft, mentions: Mention[], key: UniqueKey) => boolean}
 */
function mayName(draft, mentions, key) {
  const own = isPrimary(draft, key) ? [...key[1], "id"] : key[1];
  return mentions
    .filter((each) => isTarget(each) || !own.includes(each.name) || !isSameEntity(draft, each.call, key[0]))
    .some((each) => key[1].length > 1 || !isExplained(draft, each, key));
}

/**
 * Whether a value that equals a name of one column is known to be something else.
 *
 * @type {(draft: Draft, mention: Mention, key: UniqueKey) => boolean}
 */
function isExplained(draft, mention, key) {
  const [{ text, call, name }, [feed, [column]]] = [mention, key];
  const [own, other] = [layoutOf(draft, call.feed), layoutOf(draft, feed)];
  if (isTarget(mention)) {
    const isItsId = isSameEntity(draft, call, feed) && (isPrimary(draft, key) || !other?.key.length);
    return !isItsId && Boolean(entryOf(draft, `${call.feed}`, text));
  }
  const kind = own?.properties[name];
  if (kind === "float" || kind === "decimal") return (other?.properties[column] ?? kind) !== kind;
  const feeds = Object.keys(draft.state.bookmarks);
  const joined = feeds
    .flatMap((feed) => joinsIn(layoutOf(draft, feed)))
    .flatMap(([ours, theirs]) => (ours.entity === own?.entity && ours.name === name ? [theirs] : []));
  /** @type {(layout: Layout | undefined, columns: string[]) => boolean} */
  const isJoinedTo = (layout, columns) =>
    joined.some(({ entity, name }) => entity === layout?.entity && columns.includes(name));
  if (!other?.entity || isJoinedTo(other, isPrimary(draft, key) ? [column, "id"] : [column])) return false;
  // Two entities may be of one table. So a relation to another explains a value only if it has that row.
  return feeds.some((feed) => {
    const layout = layoutOf(draft, feed);
    return isJoinedTo(layout, ["id", keyPropertyOf(layout)]) && entryOf(draft, feed, text);
  });
}

/** @type {(draft: Draft, key: UniqueKey, values: string[]) => boolean} */
function showsRow(draft, key, values) {
  const [feed, properties] = key;
  if (isPrimary(draft, key)) return Boolean(entryOf(draft, feed, values[0]));
  const candidates = [...draft.mentioning(shownOf(feed), properties[0], values[0])];
  return candidates.some((entry) => properties.every((name, at) => String(entry[name]) === values[at]));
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
    .filter(({ text }) => mayBeName(text));
}

/** @type {(mention: Mention) => Mention[]} Where a key has several columns, an id joins them with `_`. */
function partsOfId({ text, call }) {
  const parts = text.includes("_") ? text.split("_") : [];
  return parts.map((part) => ({ text: part.replaceAll("~1", "_").replaceAll("~0", "~"), call, name: "" }));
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

/** @type {(draft: Draft, call: StoredCall, feed: string) => boolean} */
function isSameEntity(draft, call, feed) {
  const entity = layoutOf(draft, feed)?.entity;
  return call.feed === feed || (entity !== undefined && entity === layoutOf(draft, call.feed)?.entity);
}

/** @type {(mention: Mention) => boolean} */
const isTarget = ({ call, name }) => call.method !== "POST" && name === "id";

/** @type {(draft: Draft, key: UniqueKey) => boolean} */
const isPrimary = (draft, [feed, properties]) => isSame(properties, [keyPropertyOf(layoutOf(draft, feed))]);

/** @type {(draft: Draft, feed: string) => string[][] | undefined} */
const uniqueOf = ({ state: { unique = {} } }, feed) => (Object.hasOwn(unique, feed) ? unique[feed] : undefined);

/** @type {(draft: Draft, feed: string, id: string) => any} */
const entryOf = (draft, feed, id) => draft.get(shownOf(feed), spelledId(layoutOf(draft, feed), id));

/** @type {(draft: Draft, node: string) => Record<string, CallAt>} */
const listed = (draft, node) => draft.get(NAMES, node)?.setBy ?? {};

/** @type {(draft: Draft) => UniqueKey[]} */
const keysOf = (draft) => Object.keys(listed(draft, ROOT)).map((key) => JSON.parse(key));

/** @type {(key: UniqueKey, values: string[]) => string} A key may ignore case, as one of `citext` does. */
const nodeOf = (key, values) => JSON.stringify(key) + JSON.stringify(values.map((each) => each.toLowerCase()));

/** @type {(layout: Layout | undefined, name: string, text: string) => string} */
const spelledAs = (layout, name, text) => spelled(layout, { [name]: text })[name];

/** @param {unknown} value */
const mayBeName = (value) => Number.isInteger(value) || (typeof value === "string" && value.length <= LONGEST_NAME);

/** @type {<T>(items: T[]) => T[] | undefined} */
const distinct = (items) => (items.length ? [...new Set(items)] : undefined);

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
