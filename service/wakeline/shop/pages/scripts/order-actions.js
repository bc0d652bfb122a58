/** What staff do to an order. None of it touches the list: every change comes back through the feed. */

import { Rejection } from "/_wakeline/client/index.js";
import { byId, onSubmit, setText } from "./dom.js";
import { messageOf, money } from "./formats.js";
import { notify } from "./notices.js";
import { showHistory } from "./order-history.js";

/** @typedef {import("./newest-orders.js").Order} Order */
/** @typedef {import("/_wakeline/client/index.js").Client} Client */

/**
 * @param {Client} client
 * @returns {import("./order-table.js").Actions}
 */
export function startOrderActions(client) {
  onSubmit("new-order", async (fields, form) => {
    const body = { customer: fields.get("customer"), total: Math.round(Number(fields.get("total")) * 100) };
    try {
      await client.call("POST", "/store/orders/", { body });
      form.reset();
      form.querySelector("input")?.focus();
      byId("order-list").scrollTo(0, 0);
    } catch (error) {
      notify("Creating the order failed", messageOf(error));
    }
  });

  return {
    approve: (order) => setStatus(client, order, "approved"),
    cancel: async (order) => (await confirmCancelling(order)) && setStatus(client, order, "cancelled"),
    history: (order) => showHistory(client, order),
  };
}

/**
 * @param {Client} client
 * @param {Order} order As this person saw it. The write is refused if it has changed since.
 * @param {string} status
 */
async function setStatus(client, order, status) {
  try {
    const path = `/store/orders/${encodeURIComponent(order.id)}/`;
    await client.call("PATCH", path, { body: { status }, version: order.VERSION });
  } catch (error) {
    if (error instanceof Rejection && (error.code === "STALE_VERSION" || error.code === "NOT_FOUND")) {
      const what = `The order of ${order.customer} had already changed, so nothing was saved.`;
      notify("Someone else was first", `${what} Look at it again before you decide.`);
    } else {
      notify("Changing the order failed", messageOf(error));
    }
  }
}

/**
 * @param {Order} order
 * @returns {Promise<boolean>}
 */
function confirmCancelling(order) {
  const dialog = /** @type {HTMLDialogElement} */ (byId("confirm"));
  setText("confirm-subject", `${order.customer}, ${money(order.total)}, ${order.status}`);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue === "yes"), { once: true });
  });
}
