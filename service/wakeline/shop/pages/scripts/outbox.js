/** Telling what has become of this person's writes: those that wait, and those that were handed back. */

import { ConnectionLost } from "/_wakeline/client/index.js";
import { customerName, desk } from "./desk.js";
import { confirmed, openDialog } from "./dialogs.js";
import { button, byId, element } from "./dom.js";
import { cents, counted, moment, money } from "./formats.js";
import { setNotice } from "./notices.js";
import { explain } from "./problems.js";
import { credentialRefused } from "./session.js";

/** @import { QueuedWrite } from "/_wakeline/client/index.js" */
/** @import { Line } from "./desk.js" */

/**
 * @typedef {object} Mending
 * @property {(order: QueuedWrite) => string} reason
 * @property {(order: QueuedWrite) => void} edit
 * @property {string} [editing] The key of the order that is open, and so needs no notice.
 */

/** @type {readonly QueuedWrite[]} */
let shown = [];

/** @param {Mending} [mending] How this page lets a refused order be put right. */
export function showOutbox(mending) {
  const { writes, status, error } = desk.getSnapshot();
  const handedBack = writes.filter((write) => isHandedBack(write) && write.key !== mending?.editing);
  for (const { key } of shown) if (!handedBack.some((write) => write.key === key)) setNotice(key, null);
  for (const write of handedBack) showHandedBack(write, mending);
  const waiting = writes.filter(({ state }) => state === "queued");
  if (writes !== shown) byId("waiting-list").replaceChildren(...waiting.map(waitingRow));
  shown = writes;
  const what = waiting.length === 1 ? `${nameOf(waiting[0])} is` : `${counted(waiting.length, "change")} are`;
  const notice = {
    title: `${what} queued`,
    text: whyWaiting(error),
    actions: { Open: () => openDialog(byId("waiting", "dialog")) },
  };
  setNotice("waiting", waiting.length && status !== "live" ? notice : null);
}

/** @param {QueuedWrite} write */
function isOrder({ calls }) {
  return calls[0].feed === "orders";
}

/**
 * @param {QueuedWrite} order
 * @returns {Line[]}
 */
export function linesOf({ calls: [{ show }, ...lines] }) {
  const names = /** @type {Line[] | undefined} */ (show?.lines);
  return lines.map(({ body }, at) => /** @type {Line} */ ({ ...body, product: names?.[at]?.product ?? null }));
}

/** @param {QueuedWrite} write */
function isHandedBack({ state }) {
  return state === "refused" || state === "uncertain";
}

/** @param {Error | null} error */
function whyWaiting(error) {
  if (credentialRefused.aborted) return "Saved on this device, to be sent once you sign in again.";
  if (!error || error instanceof ConnectionLost)
    return "Saved on this device, to be sent once the shop can be reached.";
  return `${explain(error)} It is saved on this device, and will be sent again.`;
}

/**
 * @param {QueuedWrite} write
 * @param {Mending} [mending]
 */
function showHandedBack(write, mending) {
  const isRefused = write.state === "refused";
  const edit = () => (mending ? mending.edit(write) : location.assign("/catalogue.html"));
  const canEdit = isRefused && isOrder(write);
  setNotice(write.key, {
    title: `${nameOf(write)} ${isRefused ? "was refused" : "may not have arrived"}`,
    text: (canEdit && mending?.reason(write)) || explain(write.error),
    actions: {
      ...(canEdit && { [mending ? "Edit it" : "Go to the catalogue"]: edit }),
      Dismiss: () => (isOrder(write) ? discard(write, "This device has its only copy.") : desk.dismiss(write.key)),
    },
  });
}

/** @param {QueuedWrite} write */
function waitingRow(write) {
  const lines = isOrder(write) ? linesOf(write) : [];
  const details = [
    moment(write.queuedAt),
    ...lines.map(({ quantity, price, ...line }) => {
      return `${quantity.toLocaleString()} × ${line.product?.name ?? line.product_id}, ${money(quantity * cents(price))}`;
    }),
  ];
  const what = element("span", "", nameOf(write), ...details.map((text) => element("span", "muted", text)));
  const warning = "If the shop has already received it, it will still appear among the orders.";
  return element(
    "li",
    "",
    what,
    button("Cancel it", "quiet", () => discard(write, warning)),
  );
}

/**
 * @param {QueuedWrite} write
 * @param {string} warning
 */
async function discard(write, warning) {
  if (await confirmed("Discard it for good?", `${nameOf(write)}. ${warning}`, "Discard it"))
    await desk.dismiss(write.key);
}

/** @param {QueuedWrite} write */
function nameOf(write) {
  const [{ method, id, body, show }] = write.calls;
  if (isOrder(write)) return `The order for ${show?.customer ?? body?.customer}`;
  return method === "POST" ? `The new customer ${body?.name}` : `The change of rep for ${customerName(id)}`;
}
