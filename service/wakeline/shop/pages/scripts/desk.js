/** What both pages keep for whoever is signed in: their customers, latest orders and unsent writes. */

import { IndexedDbCopy } from "/_wakeline/client/index.js";
import { notify } from "./notices.js";
import { explain } from "./problems.js";
import { client, pathOf, user } from "./session.js";

/** @import { Replica } from "/_wakeline/client/index.js" */

/** @typedef {{id: string, name: string, rep_id: string | null}} Customer */
/** @typedef {{product_id: string, quantity: number, price: string, product: {name: string} | null}} Line */
/**
 * @typedef {object} Order
 * @property {string} id
 * @property {number} VERSION
 * @property {string} number
 * @property {string} customer
 * @property {string | null} rep
 * @property {string} status
 * @property {number} charges In cents, as is the total.
 * @property {number} total
 * @property {string} placed_at
 * @property {Line[]} lines
 */
/** @typedef {{customers: Customer, reps: {id: string, name: string}, orders: Order}} Feeds */

export const NEW_ORDER = `${pathOf("orders")}new/`;

/** @type {Replica<Feeds, {customers: Customer, orders: {customer_id: number}}>} */
export const desk = client.replica(
  new IndexedDbCopy(`shop-desk ${user?.isStaff ? "staff" : "rep"} ${user?.id}`),
  { customers: pathOf("customers"), reps: "/store/reps/", orders: `${pathOf("orders")}?sort=placed_at:desc&top=5` },
  { writes: { customers: pathOf("customers"), orders: NEW_ORDER } },
);

/**
 * @param {Promise<unknown>} queueing
 * @returns {Promise<boolean>} Whether it is in the outbox, from where it takes effect once.
 */
export async function saved(queueing) {
  try {
    await queueing;
    return true;
  } catch (error) {
    notify("Nothing was saved", explain(error));
    return false;
  }
}

export function customers() {
  return desk
    .feed("customers")
    .getSnapshot()
    .entries.toSorted((a, b) => a.name.localeCompare(b.name));
}

/** @param {unknown} id */
export function customerName(id) {
  return desk.feed("customers").get(String(id))?.name ?? "a customer";
}
