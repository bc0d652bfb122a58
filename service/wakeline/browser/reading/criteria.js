/** Criteria as data, written as RSQL. Every text is quoted, so no text can be read as criteria. */

import { isObject } from "../json.js";

/** @import { Criteria } from "../types/index.js" */

/** @type {Record<string, string>} */
const OPERATORS = {
  eq: "==",
  ne: "!=",
  lt: "=lt=",
  le: "=le=",
  gt: "=gt=",
  ge: "=ge=",
  in: "=in=",
  out: "=out=",
  contains: "=contains=",
};
const RESERVED = /[\s"'();,=!<>]/;

export const isOperator = (/** @type {string} */ name) => Object.hasOwn(OPERATORS, name);

/**
 * @param {Criteria} criteria
 * @returns {string} Empty if they select everything.
 */
export function rsqlOf(criteria) {
  if (typeof criteria === "string") return criteria;
  return sorted(criteria)
    .flatMap(([name, wanted]) => {
      if (!name || RESERVED.test(name)) throw new TypeError(`criteria: "${name}" is not a property's name.`);
      const isPlain = isObject(wanted) && !(wanted instanceof Date);
      const comparisons = isPlain ? wanted : { [Array.isArray(wanted) ? "in" : "eq"]: wanted };
      return sorted(comparisons).flatMap(([operator, value]) => comparison(name, operator, value));
    })
    .join(";");
}

/**
 * @param {object} object A token is bound to the text, so the order in which it was written must not matter.
 */
function sorted(object) {
  return Object.entries(object).sort(([a], [b]) => (a < b ? -1 : 1));
}

/**
 * @param {string} name
 * @param {string} operator
 * @param {unknown} value
 * @returns {string[]}
 */
function comparison(name, operator, value) {
  if (!isOperator(operator)) {
    throw new TypeError(`criteria: ${name} has ${operator}. Use ${Object.keys(OPERATORS).join(", ")}.`);
  }
  if (operator !== "in" && operator !== "out") return [name + OPERATORS[operator] + literal(name, value)];
  if (!Array.isArray(value)) throw new TypeError(`criteria: give ${operator} of ${name} a list.`);
  // RSQL has no empty list. Nothing is in one, and everything is out of it.
  if (!value.length) return operator === "in" ? [`${name}==null`, `${name}!=null`] : [];
  return [`${name}${OPERATORS[operator]}(${value.map((each) => literal(name, each))})`];
}

/**
 * @param {string} name
 * @param {unknown} value
 */
function literal(name, value) {
  if (value === null) return "null";
  const text = value instanceof Date ? value.toJSON() : value;
  if (typeof text === "string") return `"${text.replace(/["\\]/g, "\\$&")}"`;
  if (typeof text === "boolean" || typeof text === "bigint" || Number.isFinite(text)) return `${text}`;
  // Leaving out a value that is undefined by mistake would select every row.
  throw new TypeError(`criteria: ${name} cannot be compared with ${value}. Give a value, or leave it out.`);
}
