/** The live list of orders. The server filters, sorts, pages and totals, and a replica keeps all that of one instant. */

import { MemoryCopy } from "/_wakeline/client/index.js";
import { follow } from "../connection.js";
import { byId, download, setText } from "../dom.js";
import { cents, counted, money, plain } from "../formats.js";
import { LiveRows } from "../live-rows.js";
import { notify } from "../notices.js";
import { explain } from "../problems.js";
import { client, pathOf } from "../session.js";
import { orderRow } from "./order-row.js";
import { showPages } from "./pages.js";

/** @import { Replica } from "/_wakeline/client/index.js" */
/** @import { Order } from "../desk.js" */

/** @typedef {{id: string, status: string, orders: number, revenue: string}} Total */

const STATUSES = ["pending", "approved", "shipped", "cancelled"];
const PAGE_ROWS = 50;
const TYPING_MS = 200;

const [form, scroller, body] = [byId("filters", "form"), byId("order-list"), byId("orders")];
const rows = new LiveRows(body, orderRow);
let following = new AbortController();
/** @type {(page: number) => unknown} The first page is 1. */
let turnTo;

export function startOrderList() {
  let typing = 0;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(open, target === byId("search") ? TYPING_MS : 0);
  });
  byId("download-orders").addEventListener("click", downloadSheet);
  byId("skip-orders").addEventListener("click", () => byId("pages").focus());
  open();
}

/** The filters on screen. The totals leave out the status, since they show each. */
function queries() {
  const { search, rep, status, sort } = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
  const totals = { search: plain(search), criteria: { ...(rep && { "buyer.rep_id": rep }) } };
  return { totals, list: { ...totals, criteria: { ...totals.criteria, ...(status && { status }) }, sort } };
}

function open() {
  const query = queries();
  following.abort();
  const { signal } = (following = new AbortController());
  body.ariaBusy = "true";
  /** @type {Replica<{list: Order, totals: Total}, {}>} */
  const replica = client.replica(new MemoryCopy(), {
    list: { path: pathOf("orders"), ...query.list, top: PAGE_ROWS, count: true },
    totals: { path: `${pathOf("orders")}by-status/`, ...query.totals },
  });
  const [list, totals] = [replica.feed("list"), replica.feed("totals")];
  let shownOffset = -1;
  // If this fails, the connection's state tells.
  turnTo = (page) => list.turnTo((page - 1) * PAGE_ROWS, { signal }).catch(() => {});
  const unsubscribe = replica.subscribe(() => {
    const [{ entries, total, offset, complete, error }, sums] = [list.getSnapshot(), totals.getSnapshot()];
    if (!complete || !sums.complete) return (error ?? sums.error) && showFailure(error ?? sums.error);
    const [page, pages] = [offset / PAGE_ROWS + 1, Math.max(1, Math.ceil(Number(total) / PAGE_ROWS))];
    if (page > pages) return turnTo(pages); // The orders of this page have left the list.
    body.ariaBusy = null;
    rows.show(entries, offset !== shownOffset);
    if (offset !== shownOffset) scroller.scrollTop = 0;
    shownOffset = offset;
    showTotals(sums.entries);
    showPages(page, pages, (wanted) => turnTo(wanted));
    const [first, last] = [1, entries.length].map((place) => (offset + place).toLocaleString());
    setText("shown", total ? `${first}–${last} of ${counted(total, "order")}` : "");
    setText("no-orders", total ? "" : "No order matches.");
  });
  signal.addEventListener("abort", unsubscribe);
  follow(replica, signal);
}

/** @param {readonly Total[] | null} totals */
function showTotals(totals) {
  for (const status of ["all", ...STATUSES]) {
    const own = totals?.filter((each) => status === "all" || each.status === status);
    setText(`count-${status}`, own?.reduce((sum, { orders }) => sum + orders, 0).toLocaleString() ?? "–");
    setText(`sum-${status}`, own ? money(own.reduce((sum, { revenue }) => sum + cents(revenue), 0)) : "–");
  }
}

/** @param {unknown} error The rows on screen answer other filters, so they go. */
function showFailure(error) {
  rows.show([], true);
  showTotals(null);
  setText("no-orders", `These orders could not be loaded. ${explain(error)}`);
  setText("shown", "");
}

async function downloadSheet() {
  try {
    download("orders.csv", await client.sheet(`${pathOf("orders")}sheet/`, queries().list));
  } catch (error) {
    notify("The orders could not be downloaded", explain(error));
  }
}
