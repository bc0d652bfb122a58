/**
 * JSON that loses no digit.
 *
 * JavaScript would round a long number in a `json` column, and a write that expects the rounded value
 * would meet a conflict with nobody. So inside the client such a number is a text: NUL, which no text
 * from Postgres holds, and its digits. Only what is handed to the application is rounded.
 */

const MARK = "\0";
// Spelled out, this lets the engine skip ahead, and so rules out most texts ten times as fast as the next.
const SIXTEEN_DIGITS = new RegExp("[\\d.]".repeat(16));
const MAY_BE_LONG = /[:,[]\s*-?[\d.]{16}|^-?[\d.]{16}/;
const TEXT_OR_LONG_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?[\d.]{16,}(?:[eE][+-]?\d+)?/g;
const MARKED = /"\\u0000(-?[\d.]{16,}(?:[eE][+-]?\d+)?)"/g;

/** @param {string} text */
export function parseExact(text) {
  if (!SIXTEEN_DIGITS.test(text) || !MAY_BE_LONG.test(text)) return JSON.parse(text);
  const mark = (/** @type {string} */ found) =>
    found[0] === '"' || String(Number(found)) === found ? found : `"\\u0000${found}"`;
  return JSON.parse(text.replace(TEXT_OR_LONG_NUMBER, mark));
}

/**
 * @param {string} text
 * @param {(text: string) => any} [parse]
 * @returns {Record<string, any>} Empty if it is no object of JSON.
 */
export function parsed(text, parse = JSON.parse) {
  try {
    return Object(parse(text));
  } catch {
    return {};
  }
}

/** @param {unknown} value */
export function stringifyExact(value) {
  return JSON.stringify(value).replace(MARKED, "$1");
}

/**
 * As the application gets it. It is the same object unless it holds a long number.
 *
 * @template T
 * @param {T} value
 * @returns {T}
 */
export function rounded(value) {
  return hasMark(value) ? JSON.parse(stringifyExact(value)) : value;
}

/**
 * What the application hands back, with all digits again in each long number that it has left as it got it.
 *
 * @param {any} value
 * @param {any} exact What it got, before that was rounded.
 * @returns {any}
 */
export function unrounded(value, exact) {
  if (!hasMark(exact)) return value;
  if (isSame(rounded(exact), value)) return exact;
  if (!value || typeof value !== "object" || typeof exact !== "object") return value;
  if (!Array.isArray(value)) return mapValues(value, (item, name) => unrounded(item, exact[name]));
  // An item may have moved.
  const byText = new Map(Object.values(exact).map((item) => [JSON.stringify(rounded(item)), item]));
  return value.map((item, at) => {
    const isInPlace = isSame(rounded(exact[at]), item);
    return unrounded(item, isInPlace ? exact[at] : (byText.get(JSON.stringify(item)) ?? exact[at]));
  });
}

/** @param {any} value */
function hasMark(value) {
  if (typeof value === "string") return value[0] === MARK;
  if (typeof value === "object") for (const name in value) if (hasMark(value[name])) return true;
  return false;
}

/**
 * Whether two values of JSON are equal.
 *
 * @param {any} a
 * @param {any} b
 * @returns {boolean}
 */
export function isSame(a, b) {
  if (a === b) return true;
  if (!a || !b || typeof a !== "object" || typeof b !== "object") return false;
  const names = Object.keys(a);
  const isAlike = Array.isArray(a) === Array.isArray(b) && names.length === Object.keys(b).length;
  return isAlike && names.every((name) => name in b && isSame(a[name], b[name]));
}

/**
 * @template T, U
 * @param {Record<string, T>} object
 * @param {(value: T, name: string) => U} change
 * @returns {Record<string, U>}
 */
export function mapValues(object, change) {
  return Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value, name)]));
}

/**
 * @param {unknown} value
 * @returns {string[]} Its texts and numbers, at any depth.
 */
export function scalarsIn(value) {
  if (typeof value === "string" || typeof value === "number") return [String(value)];
  return value && typeof value === "object" ? Object.values(value).flatMap(scalarsIn) : [];
}

/**
 * @param {unknown} value
 * @returns {value is Record<string, any>}
 */
export function isObject(value) {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}
