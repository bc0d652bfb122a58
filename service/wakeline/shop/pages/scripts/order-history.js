/** Every state that an order has had, from the changelog. */

import { byId, element, setText } from "./dom.js";
import { messageOf, moment, money } from "./formats.js";

/** @typedef {import("./newest-orders.js").Order} Order */

/**
 * @param {import("/_wakeline/client/index.js").Client} client
 * @param {Order} order
 */
export async function showHistory(client, order) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("history"));
  const states = byId("history-states");
  const closing = new AbortController();
  dialog.addEventListener("close", () => closing.abort(), { once: true });
  setText("history-subject", `${order.customer}, #${order.id}`);
  setText("history-problem", "");
  states.replaceChildren();
  dialog.showModal();
  try {
    const path = `/store/orders/${encodeURIComponent(order.id)}/history/`;
    for await (const state of client.stream("GET", path, { signal: closing.signal })) {
      states.prepend(describe(state));
    }
  } catch (error) {
    if (!closing.signal.aborted) setText("history-problem", messageOf(error));
  }
}

/** @param {{VERSION: number, time: number, actor: string | null, entry?: Order}} state */
function describe({ VERSION, time, actor, entry }) {
  const badge = element("span", "badge", entry?.status ?? "removed");
  badge.dataset.status = entry?.status;
  const origin = actor ? `by ${actor}` : "in the database";
  return element(
    "li",
    "",
    element("p", "state", badge, entry ? `${entry.customer}, ${money(entry.total)}` : ""),
    element("p", "muted", `Version ${VERSION}, ${moment(time)}, ${origin}`),
  );
}
