/** What has happened to an order and to its lines, in words. Both come from the tables' own history. */

import { Rejection } from "/_wakeline/client/index.js";
import { customerName } from "../desk.js";
import { cents, money } from "../formats.js";
import { client, pathOf } from "../session.js";

/** @import { Order } from "../desk.js" */

/** @typedef {{time: number, actor: string | null, entry?: any, removed?: string}} State */
/** @typedef {{time: number, actor: string | null, changes: string[]}} Event */

/**
 * @param {Order} order
 * @param {AbortSignal} signal
 * @returns {Promise<Event[]>} The newest first. What one transaction did is one event.
 */
export async function historyOf(order, signal) {
  const id = encodeURIComponent(order.id);
  const [own, lines] = await Promise.all([
    statesAt(`${pathOf("orders")}${id}/history/`, signal),
    statesAt(`${pathOf("lines")}of/${id}/history/`, signal),
  ]);
  const names = await productNames(lines, signal);
  /** @type {Map<string, any>} */
  const lastOfLine = new Map();
  const changes = [
    ...own.map((state, at) => ({ ...state, changes: orderChanges(own[at - 1]?.entry, state.entry) })),
    ...lines.map((state) => {
      const before = lastOfLine.get(state.removed ?? state.entry.id);
      lastOfLine.set(state.removed ?? state.entry.id, state.entry);
      return { ...state, changes: [lineChange(before, state.entry, names)] };
    }),
  ];
  /** @type {Event[]} */
  const events = [];
  for (const { time, actor, changes: told } of changes.sort((a, b) => a.time - b.time)) {
    const last = events.at(-1);
    if (last?.time === time && last.actor === actor) last.changes.push(...told);
    else events.push({ time, actor, changes: told });
  }
  return events.filter(({ changes }) => changes.length).reverse();
}

/**
 * @param {string} path
 * @param {AbortSignal} signal
 */
async function statesAt(path, signal) {
  /** @type {State[]} */
  const states = [];
  try {
    for await (const state of client.stream("GET", path, { signal })) states.push(state);
  } catch (error) {
    if (!(error instanceof Rejection && error.code === "NOT_FOUND")) throw error; // An order may never have had a line.
  }
  return states;
}

/**
 * @param {State[]} lines
 * @param {AbortSignal} signal
 */
async function productNames(lines, signal) {
  const id = [...new Set(lines.flatMap(({ entry }) => entry?.product_id ?? []))];
  if (!id.length) return new Map();
  const named = client.feed("/store/catalog/feed/", { criteria: { id } });
  await named.sync({ signal });
  return new Map(named.getSnapshot().entries.map(({ id, name }) => [id, name]));
}

/**
 * @param {any} before
 * @param {any} after
 */
function orderChanges(before, after) {
  if (!after) return ["Deleted"];
  if (!before) return [`Entered as ${after.status}`];
  if (!before.customer_id) return []; // The migration that added the column filled it in.
  /** @type {[string, string, (value: any) => string][]} */
  const facts = [
    ["Status", "status", String],
    ["Customer", "customer_id", customerName],
    ["Charges", "charges", money],
  ];
  return facts
    .filter(([, key]) => before[key] !== after[key])
    .map(([label, key, told]) => `${label} changed from ${told(before[key])} to ${told(after[key])}`);
}

/**
 * @param {any} before
 * @param {any} after
 * @param {Map<string, string>} names
 */
function lineChange(before, after, names) {
  const told = (/** @type {any} */ { quantity, product_id, price }) =>
    `${quantity.toLocaleString()} × ${names.get(product_id) ?? product_id} at ${money(cents(price))}`;
  if (before && after) return `${told(before)} became ${told(after)}`;
  return after ? `Added ${told(after)}` : `Removed ${before ? told(before) : "a line"}`;
}
