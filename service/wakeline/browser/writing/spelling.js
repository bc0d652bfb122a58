/**
 * A queued value as the feed will spell it, so that it sorts and compares among the stored ones as it will
 * afterwards. This is only for show: what is sent is what was given. Nothing here does I/O.
 */

import { mapValues } from "../json.js";

/** @import { Layout } from "../reading/bookmark.js" */

const DECIMAL = /^([+-]?)(\d*)(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i;
const TIME = /^(\d\d?):(\d\d)(?::(\d\d)(\.\d+)?)?$/;
const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(?::(\d\d)(\.\d+)?)?)? ?(?:Z|([+-]\d\d):?(\d\d)?)?$/i;

/** @type {Record<string, RegExp>} The kind of an array's items, by their type. */
const KINDS = {
  bigint: /^bigint/,
  decimal: /^numeric/,
  uuid: /^uuid/,
  timestamp: /^timestamp/,
};

/**
 * @param {Layout | undefined} layout
 * @param {Record<string, any>} values
 */
export function spelled(layout, values) {
  return mapValues(values, (value, name) => spell(value, layout?.properties[name], layout?.types?.[name]));
}

/** @type {(layout: Layout | undefined, id: string) => string} */
export function spelledId(layout, id) {
  const kind = layout?.properties.id;
  return spell(id, kind === "integer" ? "bigint" : kind, layout?.types?.id);
}

/** @type {(layout: Layout | undefined, name: string) => boolean} Whether a number would be refused there. */
export function holdsText(layout, name) {
  return (
    layout?.properties[name] === "text" || /^(text|citext|character).*\[]$/.test(layout?.types?.[name] ?? "")
  );
}

/**
 * @param {any} value One that the service will refuse stays as it is.
 * @param {string | undefined} kind
 * @param {string} [type]
 * @returns {any}
 */
function spell(value, kind, type = "") {
  if (kind === "array" && Array.isArray(value)) {
    const inner = Object.keys(KINDS).find((each) => KINDS[each].test(type));
    return value.map((item) => spell(item, Array.isArray(item) ? kind : inner, type));
  }
  if (typeof value !== "string" && typeof value !== "number") return value;
  const [text, size] = [String(value), type.match(/\((\d+)(?:,(\d+))?\)/)];
  if (kind === "bigint") return decimalOf(text, 0) ?? value;
  if (kind === "decimal") return decimalOf(text, size ? Number(size[2] ?? 0) : undefined) ?? value;
  if (kind === "uuid") return uuidOf(text) ?? value;
  if (kind === "timestamp" || kind === "timestamptz") return momentOf(text) ?? value;
  if (/^time\b.*without/.test(type)) return timeOf(text) ?? value;
  if (size && type.startsWith("character("))
    return text.padEnd(Number(size[1]) + text.length - [...text].length);
  return value;
}

/** @type {(text: string, scale: number | undefined) => string | undefined} */
function decimalOf(text, scale) {
  const [, sign, whole, fraction = "", exponent = "0"] = text.match(DECIMAL) ?? [];
  if (!whole && !fraction) return undefined;
  const point = whole.length + Number(exponent);
  const digits = "0".repeat(Math.max(-point, 0)) + (whole + fraction).padEnd(point, "0");
  const before = digits.slice(0, Math.max(point, 0)).replace(/^0+/, "") || "0";
  const given = digits.slice(Math.max(point, 0));
  const after = scale === undefined ? given : given.replace(/0+$/, "").padEnd(scale, "0");
  return `${sign === "-" && /[1-9]/.test(digits) ? "-" : ""}${before}${after && `.${after}`}`;
}

/** @param {string} text */
function uuidOf(text) {
  const digits = text.replace(/[{}-]/g, "").toLowerCase();
  return /^[0-9a-f]{32}$/.test(digits)
    ? digits.replace(/(.{8})(.{4})(.{4})(.{4})/, "$1-$2-$3-$4-")
    : undefined;
}

/** @param {string} text */
function timeOf(text) {
  const [, hours, minutes, seconds = "00", fraction] = text.match(TIME) ?? [];
  return hours && `${hours.padStart(2, "0")}:${minutes}:${seconds}${trimmed(fraction)}`;
}

/** @param {string} text */
function momentOf(text) {
  const [, day, time = "00:00", seconds = "00", fraction, hours = "+00", minutes = "00"] =
    text.match(MOMENT) ?? [];
  const moment = new Date(`${day}T${time}:${seconds}${hours}:${minutes}`).toJSON();
  return day && moment ? `${moment.slice(0, 19)}${trimmed(fraction)}+00:00` : undefined;
}

function trimmed(fraction = "") {
  return fraction.replace(/\.?0*$/, "");
}
