/**
 * An order is one write, so it is placed whole and once. Each line has the price that the customer was told,
 * and the shop refuses the order if that is no longer the price.
 */

const LINES = "/store/lines/mine/";

export const cents = (price) => Math.round(price * 100);
export const totalOf = (lines) => lines.reduce((sum, line) => sum + line.quantity * cents(line.price), 0);

export function placeOrder(shop, customer, lines) {
  return shop.write((write) => {
    const order_id = write.create("orders", { customer_id: customer.id }, { show: { customer: customer.name } });
    for (const { product_id, quantity, price } of lines) {
      write.call("POST", LINES, { order_id, product_id, quantity, price });
    }
  });
}

export const linesOf = (write) => write.calls.slice(1).map(({ body }) => body);

/** Sends a write that was handed back, with other lines. */
export function placeAgain(shop, write, lines) {
  return shop.retry(write.key, ([order]) => [order, ...lines.map((body) => ({ method: "POST", path: LINES, body }))]);
}
