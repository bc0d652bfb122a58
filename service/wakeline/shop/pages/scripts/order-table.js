/** The table of orders. Rows are updated in place, so a change never takes the keyboard's focus away. */

import { byId, element, highlight, setText } from "./dom.js";
import { moment, money } from "./formats.js";

/** @typedef {import("./newest-orders.js").Order} Order */
/** @typedef {Record<"approve" | "cancel" | "history", (order: Order) => unknown>} Actions */

export class OrderTable {
  #actions;
  #body = byId("orders");
  /** @type {Map<string, Row>} */
  #rows = new Map();

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /** @param {Order[]} orders */
  show(orders) {
    const focusedAt = [...this.#body.children].findIndex((node) => node.contains(document.activeElement));
    const before = this.#rows;
    this.#rows = new Map(orders.map(({ id }) => [id, before.get(id) ?? new Row(this.#actions)]));
    for (const [id, row] of before) if (!this.#rows.has(id)) row.node.remove();

    const rows = [...this.#rows.values()];
    let next = this.#body.firstElementChild;
    for (const [index, row] of rows.entries()) {
      if (row.node === next) next = next.nextElementSibling;
      else this.#body.insertBefore(row.node, next);
      if (row.show(orders[index]) && before.size) highlight(row.node);
    }
    if (focusedAt >= 0 && !this.#body.contains(document.activeElement)) {
      (rows[focusedAt] ?? rows.at(-1))?.focus();
    }

    setText("pending-count", String(orders.filter(({ status }) => status === "pending").length));
    setText("shown-value", money(orders.reduce((sum, { total }) => sum + Number(total), 0)));
    setText("no-orders", orders.length ? "" : "No orders yet. Create the first one above.");
  }
}

class Row {
  /** @type {Order | undefined} */
  #order;
  #customer = element("span", "customer");
  #number = element("span", "number");
  #placed = element("td", "placed");
  #status = element("span", "badge");
  #total = element("td", "amount");
  #buttons;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#buttons = {
      approve: this.#button("Approve", "approve", actions.approve),
      history: this.#button("History", "quiet", actions.history),
      cancel: this.#button("Cancel", "quiet", actions.cancel),
    };
    const heading = element("th", "", this.#customer, this.#number);
    heading.scope = "row";
    const controls = element("td", "actions", ...Object.values(this.#buttons));
    const status = element("td", "status", this.#status);
    this.node = element("tr", "", heading, this.#placed, status, this.#total, controls);
  }

  /**
   * @param {Order} order
   * @returns {boolean} Whether it is news.
   */
  show(order) {
    if (order === this.#order) return false;
    const isNews = order.VERSION !== this.#order?.VERSION;
    this.#order = order;
    this.#customer.textContent = this.#customer.title = order.customer;
    this.#number.textContent = `#${order.id.slice(0, 8)}`;
    this.#placed.textContent = moment(order.CREATED);
    this.#status.textContent = this.#status.dataset.status = order.status;
    this.#total.textContent = money(order.total);
    if (order.status !== "pending" && document.activeElement === this.#buttons.approve) this.focus();
    this.#buttons.approve.hidden = order.status !== "pending";
    for (const button of Object.values(this.#buttons)) {
      button.ariaLabel = `${button.textContent}: order of ${order.customer}`;
    }
    return isNews;
  }

  /** On the one button that changes nothing, in case a key is already on its way down. */
  focus() {
    this.#buttons.history.focus();
  }

  /**
   * @param {string} label
   * @param {string} className
   * @param {(order: Order) => unknown} act
   */
  #button(label, className, act) {
    const button = element("button", className, label);
    button.addEventListener("click", async () => {
      if (!this.#order || button.ariaBusy) return;
      button.ariaBusy = "true";
      await act(this.#order);
      button.ariaBusy = null;
    });
    return button;
  }
}
