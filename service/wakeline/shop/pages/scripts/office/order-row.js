/** One order in the list, and what can be done to it. No action touches the row: changes come back through the feed. */

import { confirmed } from "../dialogs.js";
import { badge, button, element } from "../dom.js";
import { moment, money } from "../formats.js";
import { notify } from "../notices.js";
import { explain, isRefusal } from "../problems.js";
import { client, pathOf } from "../session.js";
import { openOrder } from "./order-dialog.js";

/** @import { Order } from "../desk.js" */

const PATIENCE_MS = 15_000;

export function orderRow() {
  /** @type {Order} */
  let order;
  const buttons = {
    open: button("Open", "quiet", () => void openOrder(order)),
    approve: button("Approve", "approve", () => setStatus(order, "approved")),
    cancel: button("Cancel", "quiet", () => cancel(order)),
  };
  const [customer, goods] = [element("span", "customer"), element("span", "goods")];
  const [placed, status, total] = ["placed", "status", "amount"].map((name) => element("td", name));
  const heading = element("th", "", customer, goods);
  heading.scope = "row";
  const node = element("tr", "", heading, placed, status, total, element("td", "controls", ...Object.values(buttons)));

  /** @param {Order} shown */
  function show(shown) {
    order = shown;
    const lines = order.lines.map(
      ({ quantity, product, product_id }) => `${quantity} × ${product?.name ?? product_id}`,
    );
    customer.textContent = order.customer;
    goods.replaceChildren(element("span", "number", order.number), lines.join(" · "));
    heading.title = [order.customer, ...lines].join("\n");
    placed.replaceChildren(element("span", "", moment(order.placed_at)), element("span", "rep", order.rep ?? "No rep"));
    status.replaceChildren(badge(order.status));
    total.textContent = money(order.total);
    const allowed = {
      open: true,
      approve: order.status === "pending",
      cancel: ["pending", "approved"].includes(order.status),
    };
    for (const [name, each] of Object.entries(buttons)) {
      const isAllowed = allowed[/** @type {keyof typeof allowed} */ (name)];
      if (!isAllowed && document.activeElement === each) buttons.open.focus();
      each.style.visibility = isAllowed ? "" : "hidden"; // It keeps its place, or a neighbour would take its click.
      each.ariaLabel = `${each.textContent}: order of ${order.customer}`;
    }
  }
  return { node, show };
}

/**
 * @param {Order} order As this person saw it. The write is refused if it has changed since.
 * @param {string} status
 */
async function setStatus(order, status) {
  const subject = `The order of ${order.customer}`;
  try {
    const path = `${pathOf("orders")}${encodeURIComponent(order.id)}/`;
    // VERSION covers the order's own row. The total is of its lines too.
    const calls = [{ method: "PATCH", path, body: { status }, version: order.VERSION, expect: { total: order.total } }];
    await client.call("POST", "/_wakeline/batch", { body: { calls }, signal: AbortSignal.timeout(PATIENCE_MS) });
  } catch (error) {
    if (isRefusal(error)) notify(`${subject} was not ${status}`, explain(error));
    else
      notify(
        `${subject} may not have been ${status}`,
        "The shop did not confirm it. The list shows what happened once it is live.",
      );
  }
}

/** @param {Order} order */
async function cancel(order) {
  const subject = `${order.customer}, ${money(order.total)}, ${order.status}`;
  if (await confirmed("Cancel this order?", subject, "Cancel the order")) await setStatus(order, "cancelled");
}
