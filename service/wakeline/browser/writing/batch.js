/**
 * Temporary ids, and a write as the batch in which they have given way to keys. Nothing here does I/O.
 *
 * An entity whose key the service chooses has a temporary id until then. The id stays in the stored calls,
 * and is resolved each time they are shown, and when they are first sent.
 */

import { isObject, mapValues, stringifyExact } from "../json.js";
import { randomId } from "../platform.js";
import { keyPropertyOf } from "../reading/bookmark.js";
import { holdsText } from "./spelling.js";
import { expectedBy } from "./write.js";

/** @import { Layout } from "../reading/bookmark.js" */
/** @import { StoredCall } from "./write.js" */

/**
 * @typedef {{realId: string, key: string | number}} NewKey An entity's id, and what other rows refer to it
 *   by.
 */
/** @typedef {(temporary: string) => NewKey | undefined} FindKey */

const UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}";
const WHOLE = new RegExp(`^new:${UUID}$`);
const ANYWHERE = new RegExp(`new(?::|%3A)${UUID}`, "g");
const MARKS = new RegExp(`(?:new|id):${UUID}`, "g");

export const temporaryId = () => `new:${randomId()}`;

/**
 * @param {unknown} value
 * @returns {value is string}
 */
export function isTemporary(value) {
  return typeof value === "string" && WHOLE.test(value);
}

/** @param {unknown} value Returns those at any depth, also inside a longer text or a URL. */
export function temporaryIdsIn(value) {
  return (JSON.stringify(value).match(ANYWHERE) ?? []).map(decodeURIComponent);
}

/** @param {StoredCall[]} calls Returns the temporary ids of the entities that they create. */
export function createdBy(calls) {
  return calls.flatMap(({ temporary, id }) => (temporary && id ? [id] : []));
}

/** @param {StoredCall[]} calls Returns the temporary ids of other writes that they cannot do without. */
export function borrowedIds(calls) {
  const own = new Set(createdBy(calls));
  const named = temporaryIdsIn(calls.map((call) => [call.path, call.body, expectedBy(call)]));
  return named.filter((id) => !own.has(id));
}

/**
 * A body with each temporary id that `find` knows replaced, wherever it stands.
 *
 * @param {any} body
 * @param {Layout | undefined} layout
 * @param {FindKey} find
 */
export function withKeys(body, layout, find) {
  if (!isObject(body)) return resolved(body, find, false);
  return mapValues(body, (value, name) => resolved(value, find, holdsText(layout, name)));
}

/** @type {(value: any, find: FindKey, asText: boolean) => any} */
function resolved(value, find, asText) {
  if (!asText && isTemporary(value)) return find(value)?.key ?? value;
  if (typeof value === "string") return inText(value, find);
  if (Array.isArray(value)) return value.map((item) => resolved(item, find, asText));
  if (!isObject(value)) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, item]) => [inText(name, find), resolved(item, find, asText)]),
  );
}

/** @type {(text: string, find: FindKey, isUrl?: boolean) => string} */
function inText(text, find, isUrl = false) {
  return text.replace(ANYWHERE, (found) => {
    const id = find(decodeURIComponent(found))?.realId;
    if (id === undefined) return found;
    return (isUrl || found.includes("%")) && !id.match(MARKS) ? encodeURIComponent(id) : id;
  });
}

/**
 * The JSON of the calls. For an entity that the batch itself creates, the service fills in the key.
 *
 * @param {StoredCall[]} calls
 * @param {(feed: string | undefined) => Layout | undefined} layoutOf
 * @param {FindKey} find
 */
export function batchOf(calls, layoutOf, find) {
  /** @type {Map<unknown, [call: number, property: string]>} By the mark that stands for it. */
  const outputs = new Map();
  /** @type {Map<string, NewKey>} */
  const marks = new Map();
  for (const [index, { temporary, id, feed }] of calls.entries()) {
    if (!temporary || !id) continue;
    const realId = id.replace("new:", "id:");
    marks.set(id, { realId, key: id });
    outputs.set(id, [index, keyPropertyOf(layoutOf(feed))]).set(realId, [index, "id"]);
  }
  const findOrMark = (/** @type {string} */ id) => marks.get(id) ?? find(id);
  const unlessEmpty = (/** @type {any[][]} */ pairs) =>
    pairs.length ? Object.fromEntries(pairs) : undefined;
  const sent = calls.map((call) => {
    const [body, expect] = [call.body, expectedBy(call)].map((each) =>
      withKeys(each, layoutOf(call.feed), findOrMark),
    );
    const used = isObject(body) ? Object.entries(body).filter(([, value]) => outputs.has(value)) : [];
    for (const [name] of used) delete body[name];
    const deeper = (JSON.stringify([body, expect]).match(MARKS) ?? []).filter((mark) => outputs.has(mark));
    return {
      method: call.method,
      path: inText(call.path, find, true),
      body,
      use: unlessEmpty(used.map(([name, mark]) => [name, outputs.get(mark)])),
      substitute: unlessEmpty(deeper.map((mark) => [mark, outputs.get(mark)])),
      expect,
    };
  });
  return stringifyExact(sent);
}

/**
 * @param {any} result
 * @param {Layout | undefined} layout
 * @returns {NewKey | undefined} Nothing for a route that outputs neither `id` nor the key.
 */
export function keyIn(result, layout) {
  const key = result?.[keyPropertyOf(layout)] ?? result?.id;
  if (key === undefined || key === null) return undefined;
  // A bigint reads as text, which a narrower column that refers to it would refuse.
  const isNumber =
    ["integer", "bigint"].includes(`${layout?.properties.id}`) && Number.isSafeInteger(Number(key));
  return { realId: String(result.id ?? key), key: isNumber ? Number(key) : key };
}

/**
 * @type {(call: StoredCall, id: string) => StoredCall} An update or a delete of the entity that has that id.
 */
export function retargeted(call, id) {
  if (call.id === id) return call;
  return { ...call, id, path: call.path.replace(/[^/]*\/?$/, () => `${encodeURIComponent(id)}/`) };
}
