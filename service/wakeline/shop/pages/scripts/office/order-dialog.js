/** An order with its lines, history and invoice. It is a live list of one, so it stays current while it is open. */

import { follow } from "../connection.js";
import { openDialog } from "../dialogs.js";
import { badge, byId, download, element, setText } from "../dom.js";
import { cents, moment, money, utcOffsetAt } from "../formats.js";
import { explain } from "../problems.js";
import { client, pathOf } from "../session.js";
import { historyOf } from "./order-history.js";

/** @import { Feed } from "/_wakeline/client/index.js" */
/** @import { Order } from "../desk.js" */

/** Replies may overtake each other, so only the last request for the history is shown. */
let historyRequests = 0;

/** @param {Order} order */
export async function openOrder(order) {
  const closing = new AbortController();
  const { signal } = closing;
  /** @type {Feed<Order>} */
  const feed = client.feed(pathOf("orders"), { criteria: { id: order.id }, top: 1 });
  const unsubscribe = feed.subscribe(({ changed: [current] }) => {
    if (current) {
      showOrder(current);
      showHistory(current, signal);
    } else if (feed.getSnapshot().complete && !feed.get(order.id)) {
      byId("order-details").hidden = byId("invoice").hidden = true;
      setText("order-problem", "This order has been deleted, or its customer was given to another rep.");
    }
  });
  signal.addEventListener("abort", unsubscribe);
  byId("invoice").onclick = () => downloadInvoice(order, signal);
  byId("history").replaceChildren(element("li", "muted", "Not loaded yet."));
  showOrder(order);
  follow(feed, signal);
  await openDialog(byId("order", "dialog"));
  closing.abort();
}

/** @param {Order} order */
function showOrder({ number, customer, rep, status, charges, total, placed_at, lines }) {
  const line = (/** @type {string} */ name, /** @type {string} */ each, /** @type {number} */ amount) =>
    element(
      "tr",
      "",
      element("td", "", name),
      element("td", "amount muted", each),
      element("td", "amount", money(amount)),
    );
  byId("order-title").replaceChildren(element("bdi", "", customer), " ", badge(status));
  setText("order-facts", [number, moment(placed_at), rep ?? "No rep"].join(" · "));
  byId("lines").replaceChildren(
    ...lines.map(({ product, product_id, quantity, price }) =>
      line(
        product?.name ?? product_id,
        `${quantity.toLocaleString()} × ${money(cents(price))}`,
        quantity * cents(price),
      ),
    ),
    ...(charges ? [line(charges > 0 ? "Delivery and other charges" : "Discount", "", charges)] : []),
    line("Total", "", total),
  );
  byId("order-details").hidden = byId("invoice").hidden = false;
  setText("order-problem", "");
}

/**
 * @param {Order} order
 * @param {AbortSignal} signal
 */
async function showHistory(order, signal) {
  const request = ++historyRequests;
  try {
    const events = (await historyOf(order, signal)).map(({ time, actor, changes }) => {
      const when = element("p", "muted", `${moment(time)}, ${actor ? `by ${actor}` : "in the database"}`);
      return element("li", "", ...changes.map((change) => element("p", "", change)), when);
    });
    if (request === historyRequests) byId("history").replaceChildren(...events);
  } catch (error) {
    if (!signal.aborted) setText("order-problem", `The history could not be loaded. ${explain(error)}`);
  }
}

/**
 * A plain link could not carry the credential.
 *
 * @param {Order} order
 * @param {AbortSignal} signal
 */
async function downloadInvoice({ id, number, placed_at }, signal) {
  if (byId("invoice").ariaBusy) return;
  byId("invoice").ariaBusy = "true";
  setText("order-problem", "");
  try {
    const path = `/billing/invoices/${encodeURIComponent(id)}/${utcOffsetAt(placed_at)}/`;
    download(`invoice-${number.slice(1)}.html`, await client.call("GET", path, { signal }));
  } catch {
    if (!signal.aborted) setText("order-problem", "The invoice could not be fetched. Try again in a moment.");
  }
  byId("invoice").ariaBusy = null;
}
