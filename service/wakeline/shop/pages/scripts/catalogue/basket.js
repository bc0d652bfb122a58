/** Taking an order. It goes into the outbox with its lines, so it is placed whole and once, whenever that can be. */

import { NEW_ORDER, customerName, customers, desk, saved } from "../desk.js";
import { openDialog } from "../dialogs.js";
import { badge, button, byId, element, onSubmit, setOptions, setText } from "../dom.js";
import { cents, moment, money } from "../formats.js";
import { LiveRows } from "../live-rows.js";
import { showOutbox } from "../outbox.js";
import { pathOf, user } from "../session.js";
import { draftOf, priceChange, priced, totalChange, totalOf, whatHasChanged } from "./draft.js";
import { products } from "./products.js";

/** @import { QueuedWrite } from "/_wakeline/client/index.js" */
/** @import { Draft, PricedLine, Wanted } from "./draft.js" */
/** @import { Product } from "./products.js" */

const MOST_OF_ONE = 9999;
const KEY = `wakeline-shop-basket ${user?.id}`;
const [dialog, customer] = [byId("basket", "dialog"), byId("customer", "select")];
const rows = new LiveRows(byId("basket-lines"), lineRow);

/** @type {Draft | null} A refused order takes the dialog's place while it is edited, and leaves the basket alone. */
let mended = null;

export function startBasket() {
  byId("open-basket").hidden = false;
  byId("open-basket").addEventListener("click", () => openDialog(dialog));
  byId("accept-prices").addEventListener("click", acceptPrices);
  customer.addEventListener("change", () => save({ ...draft(), customerId: customer.value }));
  onSubmit("order-form", place);
  products.subscribe(({ changed, removed }) => (changed.length || removed.length) && showDraft());
  desk.subscribe(showDesk);
  addEventListener("storage", ({ key }) => key === KEY && showDraft());
  showDraft();
}

/** @param {Product} product */
export function addToBasket({ id, price }) {
  const { quantity, agreed } = draft().wanted.find((line) => line.id === id) ?? { quantity: 0, agreed: price };
  setLine({ id, quantity: quantity + 1, agreed });
}

/** @returns {Draft} Stored, so that it outlives a reload. */
function basket() {
  /** @type {[string, number, string][]} */
  const lines = JSON.parse(localStorage.getItem(KEY) ?? "[]");
  const wanted = lines.map(([id, quantity, agreed]) => ({ id, quantity, agreed }));
  return { customerId: sessionStorage.getItem(KEY) ?? "", wanted };
}

function draft() {
  return mended ?? basket();
}

/** @param {Draft} changed */
function save(changed) {
  if (changed.replaces) {
    mended = changed;
  } else {
    const lines = changed.wanted.map(({ id, quantity, agreed }) => [id, quantity, agreed]);
    localStorage.setItem(KEY, JSON.stringify(lines));
    sessionStorage.setItem(KEY, changed.customerId);
  }
  showDraft();
}

/** @param {Wanted} line */
function setLine({ id, quantity, agreed }) {
  const all = new Map(draft().wanted.map((line) => [line.id, line]));
  all.set(id, { id, quantity: Math.min(quantity, MOST_OF_ONE), agreed });
  save({ ...draft(), wanted: [...all.values()].filter((line) => line.quantity > 0) });
}

function acceptPrices() {
  const wanted = priced(draft()).map(({ id, quantity, product }) => ({ id, quantity, agreed: product?.price }));
  save({ ...draft(), wanted });
  customer.focus();
}

/** @param {QueuedWrite} refused */
async function mend(refused) {
  save(draftOf(refused));
  await openDialog(dialog);
  mended = null;
  showDraft();
}

function showWrites() {
  showOutbox({ reason: whatHasChanged, edit: mend, editing: mended?.replaces });
}

/** @param {PricedLine[]} lines */
function whyNotPlaceable(lines) {
  if (!lines.length) return "Add a product from the catalogue first.";
  if (lines.some(({ product }) => !product)) return "Remove what is not in the catalogue.";
  return lines.some(priceChange) ? "Accept the new prices first." : "";
}

async function place() {
  const placed = draft();
  const taken = priced(placed);
  setText("order-problem", whyNotPlaceable(taken));
  if (whyNotPlaceable(taken)) return;
  const lines = taken.map(({ id, quantity, product }) => ({ product_id: id, quantity, price: product?.price }));
  const show = {
    customer: customerName(customer.value),
    status: "queued",
    total: totalOf(taken),
    placed_at: new Date().toISOString(),
    lines: lines.map((line, at) => ({ ...line, product: { name: taken[at].product?.name } })),
  };
  const customer_id = Number(customer.value) || customer.value; // One that is still queued has a temporary id.
  if (!placed.replaces) {
    const queued = desk.write((write) => {
      const order_id = write.create("orders", { customer_id }, { show });
      for (const line of lines) write.call("POST", pathOf("lines"), { order_id, ...line });
    });
    if (await saved(queued)) save({ customerId: "", wanted: [] });
    return;
  }
  const again = desk.retry(placed.replaces, ([order]) => [
    { ...order, path: NEW_ORDER, body: { customer_id }, show },
    ...lines.map((line) => ({ method: "POST", path: pathOf("lines"), body: { order_id: order.id, ...line } })),
  ]);
  if (await saved(again)) dialog.close();
}

function showDraft() {
  const { customerId, replaces } = draft();
  const lines = priced(draft());
  rows.show(lines, true);
  customer.value = customerId;
  byId("new-prices").hidden = !totalChange(lines);
  setText("basket-title", replaces ? "Refused order" : "New order");
  setText("total-change", totalChange(lines));
  setText("basket-total", money(totalOf(lines)));
  setText(
    "basket-count",
    basket()
      .wanted.reduce((sum, { quantity }) => sum + quantity, 0)
      .toLocaleString(),
  );
  setText("order-problem", "");
  showWrites();
}

function showDesk() {
  setOptions(customer, [["", "Choose…"], ...customers().map(({ id, name }) => [id, name])]);
  customer.value = draft().customerId;
  const latest = desk
    .feed("orders")
    .getSnapshot()
    .entries.map(({ customer, placed_at, status, total }) => {
      const what = element("span", "", element("bdi", "", customer), element("span", "muted", moment(placed_at)));
      return element("li", "", what, badge(status), element("span", "amount", money(total)));
    });
  byId("latest").replaceChildren(...latest);
  showWrites();
}

function lineRow() {
  /** @type {PricedLine} */
  let line;
  const [name, price, input] = [element("span", ""), element("span", "muted"), element("input", "")];
  const remove = button("Remove", "quiet", () => setLine({ ...line, quantity: 0 }));
  Object.assign(input, { type: "number", min: 1, max: MOST_OF_ONE, required: true });
  input.addEventListener("input", () => input.validity.valid && setLine({ ...line, quantity: input.valueAsNumber }));

  /** @param {PricedLine} shown */
  function show(shown) {
    line = shown;
    name.textContent = line.product?.name ?? line.id;
    const each = line.product ? `${money(cents(line.product.price))} each` : "Not in the catalogue";
    price.textContent = priceChange(line) ? `Changed ${priceChange(line)}` : each;
    price.classList.toggle("changed", Boolean(priceChange(line)));
    if (document.activeElement !== input) input.valueAsNumber = line.quantity;
    input.ariaLabel = `Quantity of ${name.textContent}`;
    remove.ariaLabel = `Remove ${name.textContent}`;
  }
  return { node: element("li", "", element("span", "", name, price), input, remove), show };
}
