/** A queued write as it shows in nested output: a line inside its order, a customer inside each of theirs. */

import { isSame } from "../json.js";
import { keyPropertyOf, layoutOf } from "../reading/bookmark.js";
import { shownOf } from "../stores/copy.js";

/** @import { Layout, Nested } from "../reading/bookmark.js" */
/** @import { Draft } from "../stores/copy.js" */
/** @import { Entry } from "../types/index.js" */

/** @typedef {Record<string, any>} Values */

/**
 * @typedef {object} Edit What one call does to one entity.
 * @property {string | undefined} entity
 * @property {string} id
 * @property {Values | undefined} before As the call's own feed shows it, if it does.
 * @property {Values | null} values Null deletes it.
 */

/** @param {Layout | undefined} layout */
const relationsOf = (layout) => Object.entries(layout?.nested ?? {});
/** @param {Edit} edit */
const afterOf = ({ before, values }) => values && { ...before, ...values };
/** @type {(row: Values, names: string[]) => boolean} */
const hasAll = (row, names) => names.every((name) => Object.hasOwn(row, name));

/**
 * The entries that nest the entity, as they are after the edit.
 *
 * @param {Draft} draft
 * @param {Edit} edit
 * @param {(feed: string, id: string) => object} givenOf The properties of an entry that are to stay as they
 *   are.
 * @returns {Generator<[feed: string, entry: Entry]>}
 */
export function* holdersOf(draft, edit, givenOf) {
  if (edit.entity === undefined) return;
  for (const [feed, { shownLayout: layout }] of Object.entries(draft.state.bookmarks)) {
    if (!layout) continue;
    const clues = relationsOf(layout).flatMap(([name, relation]) => [
      ...cluesTo(layout, name, relation, edit),
    ]);
    const found = clues.flatMap(([property, value]) => [...entriesWith(draft, feed, property, value)]);
    for (const entry of new Map(found.map((entry) => [entry.id, entry])).values()) {
      const edited = rewritten(draft, entry, layout, edit, givenOf(feed, entry.id));
      if (!isSame(edited, entry)) yield [feed, /** @type {Entry} */ (edited)];
    }
  }
}

/**
 * A row with the related rows that its `given` values point to, where some feed has those.
 *
 * @param {Draft} draft
 * @param {Values} row
 * @param {Layout | undefined} layout
 * @param {Values} given
 * @param {boolean} isNew
 * @returns {Values}
 */
export function withRelations(draft, row, layout, given, isNew) {
  const filled = { ...row };
  for (const [name, relation] of relationsOf(layout)) {
    if (Object.hasOwn(given, name)) continue;
    if (relation.many) {
      if (isNew) filled[name] = [];
    } else if (Object.values(relation.on).some((ours) => Object.hasOwn(given, ours))) {
      const found = relatedTo(draft, row, relation);
      filled[name] = found ? asNested(draft, found, relation) : null;
    }
  }
  return filled;
}

/**
 * Properties and values by which to find the entries in whose property `name` the edit may show.
 *
 * @param {Layout} layout
 * @param {string} name
 * @param {Nested} top
 * @param {Edit} edit
 * @returns {Generator<[property: string, value: unknown]>}
 */
function* cluesTo(layout, name, top, edit) {
  const rows = [edit.before, afterOf(edit)].flatMap((row) => row ?? []);
  for (const relation of within(top).filter(({ entity }) => entity === edit.entity)) {
    const [theirs, ours] = Object.entries(relation.on)[0] ?? [];
    const links = rows.flatMap((row) => (theirs && Object.hasOwn(row, theirs) ? [row[theirs]] : []));
    const isJoined = relation === top && ours && Object.hasOwn(layout.properties, ours);
    for (const value of links) yield [isJoined ? ours : name, value];
    if (isJoined && edit.before && Object.hasOwn(edit.before, `${theirs}`)) continue;
    for (const value of [edit.id, ...rows.map((row) => row[relation.key[0]])]) yield [name, value];
  }
}

/** @type {(relation: Nested) => Nested[]} */
function within(relation) {
  return [relation, ...relationsOf(relation).flatMap(([, inner]) => within(inner))];
}

/** @type {(draft: Draft, feed: string, property: string, value: unknown) => Iterable<Entry>} Maybe more. */
function entriesWith(draft, feed, property, value) {
  if (value === null || value === undefined) return [];
  const isKey = property === keyPropertyOf(layoutOf(draft, feed));
  if (isKey) return [draft.get(shownOf(feed), String(value)) ?? []].flat();
  return draft.mentioning(shownOf(feed), property, String(value));
}

/** @type {(draft: Draft, holder: Values, layout: Layout, edit: Edit, given?: object) => Values} */
function rewritten(draft, holder, layout, edit, given = {}) {
  const edited = { ...holder };
  for (const [name, relation] of relationsOf(layout)) {
    if (Object.hasOwn(given, name)) continue;
    const held = [holder[name] ?? []].flat();
    const items = held.map((item) =>
      relationsOf(relation).length ? rewritten(draft, item, relation, edit) : item,
    );
    if (relation.entity === edit.entity) editItems(draft, items, holder, relation, edit);
    if (!isSame(items, held)) edited[name] = relation.many ? items : (items.at(-1) ?? null);
  }
  return edited;
}

/** @type {(draft: Draft, items: Values[], holder: Values, relation: Nested, edit: Edit) => void} */
function editItems(draft, items, holder, relation, edit) {
  const after = afterOf(edit);
  const [was, is] = [edit.before, after].map((row) => isRelated(holder, relation, row));
  const at = items.findIndex((item) => isEdited(item, relation, edit, was));
  if (at < 0) {
    if (after && is && !was) items.push(asNested(draft, after, relation));
  } else if (!edit.values || is === false) items.splice(at, 1);
  else {
    const item = items[at];
    const joined = withRelations(
      draft,
      { ...after, ...item, ...edit.values, ...pick(item, Object.keys(relation.nested ?? {})) },
      relation,
      edit.values,
      false,
    );
    items[at] = pick(joined, Object.keys(item));
  }
}

/**
 * @type {(holder: Values, relation: Nested, row?: Values | null) => boolean | undefined} Undefined if it is
 *   unknown.
 */
function isRelated(holder, { on }, row) {
  const pairs = Object.entries(on);
  if (!row || !pairs.length || !hasAll(row, Object.keys(on)) || !hasAll(holder, Object.values(on)))
    return undefined;
  return pairs.every(
    ([theirs, ours]) => row[theirs] !== null && String(row[theirs]) === String(holder[ours]),
  );
}

/** @type {(item: Values, relation: Nested, edit: Edit, wasRelated: boolean | undefined) => boolean} */
function isEdited(item, { key, many, nested = {} }, { id, before = {} }, wasRelated) {
  if (Object.hasOwn(item, "id")) return item.id === id;
  if (key.length && hasAll(item, key) && hasAll(before, key)) {
    return key.every((name) => String(item[name]) === String(before[name]));
  }
  // Of related rows that read the same, it does not matter which is taken.
  const shared = Object.keys(item).filter((name) => Object.hasOwn(before, name) && !nested[name]);
  return Boolean(wasRelated) && (!many || shared.every((name) => isSame(item[name], before[name])));
}

/** @type {(draft: Draft, holder: Values, relation: Nested) => Entry | undefined} */
function relatedTo(draft, holder, relation) {
  const [[theirs, ours]] = Object.entries(relation.on);
  return Object.entries(draft.state.bookmarks)
    .filter(([, { shownLayout }]) => shownLayout?.entity === relation.entity)
    .flatMap(([feed]) => [...entriesWith(draft, feed, theirs, holder[ours])])
    .find((row) => isRelated(holder, relation, row));
}

/** @type {(draft: Draft, row: Values, relation: Nested) => Values} */
function asNested(draft, row, relation) {
  const own = pick(
    row,
    Object.keys(row).filter((name) => !relation.nested?.[name]),
  );
  const names = Object.keys({ ...relation.properties, ...relation.nested });
  const unknown = Object.fromEntries(names.map((name) => [name, null]));
  return { ...unknown, ...pick(withRelations(draft, own, relation, own, true), names) };
}

/** @type {(row: Values, names: string[]) => Values} */
function pick(row, names) {
  return Object.fromEntries(
    names.filter((name) => Object.hasOwn(row, name)).map((name) => [name, row[name]]),
  );
}
