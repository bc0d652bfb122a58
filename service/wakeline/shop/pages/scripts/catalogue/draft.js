/**
 * An order that has not been placed: the basket, or a refused order that is being put right. Each line keeps the
 * price that the customer was told, so that no new price is charged unseen.
 */

import { cents, money } from "../formats.js";
import { linesOf } from "../outbox.js";
import { products } from "./products.js";

/** @import { QueuedWrite } from "/_wakeline/client/index.js" */
/** @import { Product } from "./products.js" */

/** @typedef {{id: string, quantity: number, agreed?: string}} Wanted */
/** @typedef {{customerId: string, wanted: Wanted[], replaces?: string}} Draft `replaces` is a refused write's key. */
/** @typedef {Wanted & {product?: Product}} PricedLine */

/**
 * @param {QueuedWrite} refused
 * @returns {Draft}
 */
export function draftOf(refused) {
  const wanted = linesOf(refused).map(({ product_id, quantity, price }) => ({
    id: product_id,
    quantity,
    agreed: price,
  }));
  return { customerId: String(refused.calls[0].body?.customer_id ?? ""), wanted, replaces: refused.key };
}

/**
 * @param {Draft} draft
 * @returns {PricedLine[]}
 */
export function priced({ wanted }) {
  return wanted.map((line) => ({ ...line, product: products.get(line.id) }));
}

/** @param {PricedLine[]} lines At today's prices, in cents. */
export function totalOf(lines) {
  return lines.reduce((sum, { quantity, product }) => sum + quantity * cents(product?.price ?? "0"), 0);
}

/** @param {PricedLine} line Such as "from $2.05 to $3.00", or nothing. */
export function priceChange({ agreed, product }) {
  if (!agreed || !product || cents(agreed) === cents(product.price)) return "";
  return `from ${money(cents(agreed))} to ${money(cents(product.price))}`;
}

/** @param {PricedLine[]} lines What the new prices do to the total, or nothing. */
export function totalChange(lines) {
  if (!lines.some(priceChange)) return "";
  const sold = lines.filter(({ product }) => product);
  const agreed = sold.reduce((sum, line) => sum + line.quantity * cents(line.agreed ?? String(line.product?.price)), 0);
  return `The total goes from ${money(agreed)} to ${money(totalOf(sold))}.`;
}

/** @param {QueuedWrite} refused The shop names only the first line at fault. The catalogue knows them all. */
export function whatHasChanged(refused) {
  const lines = priced(draftOf(refused));
  const changes = lines.filter(priceChange).map((line) => `“${line.product?.name}” has gone ${priceChange(line)}.`);
  return changes.length ? [...changes, totalChange(lines)].join(" ") : "";
}
