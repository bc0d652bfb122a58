/** The newest orders, live, without ever reading the whole table. */

import { followWhileVisible } from "./following.js";

/** @typedef {{id: string, customer: string, status: string, total: number, CREATED: number, VERSION: number}} Order */

const SHOWN = 100;
const SPARE = 50;

/**
 * Spare orders move up as others are cancelled or given an earlier date. Once they are used up the
 * copy may lack an order that belongs in the list, so a new window is read.
 *
 * @param {import("/_wakeline/client/index.js").Client} client
 * @param {(orders: Order[]) => void} show
 * @param {(error: unknown) => void} onFailure
 */
export function followNewestOrders(client, show, onFailure) {
  /** @type {import("/_wakeline/client/index.js").Feed<Order>} */
  const feed = client.feed("/store/orders/newest/", { limit: SHOWN + SPARE, stop: true });
  const everHeld = new Set();
  const unsubscribe = feed.subscribe(() => {
    const { entries, syncedAt } = feed.getSnapshot();
    for (const { id, CREATED } of entries) everHeld.add(`${CREATED} ${id}`);
    if (everHeld.size - entries.length > SPARE) {
      unsubscribe();
      stopFollowing();
      followNewestOrders(client, show, onFailure);
    } else if (syncedAt) {
      show(entries.toSorted(newestFirst).slice(0, SHOWN));
    }
  });
  const stopFollowing = followWhileVisible(feed, onFailure);
}

/**
 * @param {Order} a
 * @param {Order} b
 */
function newestFirst(a, b) {
  return b.CREATED - a.CREATED || b.id.localeCompare(a.id, "en", { numeric: true });
}
