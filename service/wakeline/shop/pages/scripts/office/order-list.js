/**
 * The live list of orders. The server filters, sorts and counts, and a replica keeps all that of one instant.
 *
 * The list grows as it is scrolled. Past `MOST_ROWS` it begins again after one of its last rows, so any number of
 * orders can be scrolled through, and the page holds only a stretch of them.
 */

import { MemoryCopy } from "/_wakeline/client/index.js";
import { follow } from "../connection.js";
import { byId, setText } from "../dom.js";
import { counted } from "../formats.js";
import { LiveRows } from "../live-rows.js";
import { explain } from "../problems.js";
import { client } from "../session.js";
import { STATUSES, feedsFor } from "./order-query.js";
import { orderRow } from "./order-row.js";

/** @import { Replica } from "/_wakeline/client/index.js" */
/** @import { Order } from "../desk.js" */

const [FIRST_ROWS, FURTHER_ROWS, MOST_ROWS, KEPT_ROWS] = [50, 150, 500, 100];
const TYPING_MS = 200;
const NEAR_PX = 600;

const [form, scroller, body] = [byId("filters", "form"), byId("order-list"), byId("orders")];
const [earlier, further] = [byId("earlier"), byId("further")];
const rows = new LiveRows(body, orderRow);

/** @type {Replica<Record<string, Order>, {}>} */
let replica;
let following = new AbortController();
/** @type {Order[]} The orders after which the stretches that were scrolled to begin. */
let starts = [];
let isLoading = false;

export function startOrderList() {
  let typing = 0;
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => open([], FIRST_ROWS, true), target === byId("search") ? TYPING_MS : 0);
  });
  scroller.addEventListener("scroll", () => {
    if (scroller.scrollTop + scroller.clientHeight > scroller.scrollHeight - NEAR_PX) goFurther();
    else if (scroller.scrollTop < NEAR_PX) goBack();
  });
  further.addEventListener("click", goFurther);
  earlier.addEventListener("click", goBack);
  byId("skip-orders").addEventListener("click", () => byId("tools").focus());
  open([], FIRST_ROWS, true);
}

function goBack() {
  if (!isLoading && starts.length) open(starts.slice(0, -1), MOST_ROWS, false);
}

async function goFurther() {
  const { signal } = following;
  const list = replica.feed("list");
  const { entries, more } = list.getSnapshot();
  if (isLoading || !more) return;
  const room = MOST_ROWS - entries.length;
  if (room <= 0) return open([...starts, entries[MOST_ROWS - KEPT_ROWS - 1]], KEPT_ROWS + FURTHER_ROWS, false);
  isLoading = true;
  await list.loadMore(Math.min(FURTHER_ROWS, room), { signal }).catch(() => {}); // The connection's state tells.
  if (!signal.aborted) isLoading = false;
}

/**
 * @param {Order[]} newStarts
 * @param {number} top
 * @param {boolean} isNewQuery
 */
function open(newStarts, top, isNewQuery) {
  const filters = /** @type {Record<string, string>} */ (Object.fromEntries(new FormData(form)));
  following.abort();
  const { signal } = (following = new AbortController());
  [starts, isLoading, body.ariaBusy] = [newStarts, true, "true"];
  replica = client.replica(new MemoryCopy(), feedsFor(filters, top, starts.at(-1)));
  const unsubscribe = replica.subscribe(() => {
    const { complete, error } = replica.getSnapshot();
    if (!complete) return error && showFailure(error, isNewQuery);
    const isFirst = body.ariaBusy !== null;
    if (isFirst) [isLoading, body.ariaBusy] = [false, null];
    show(filters.status, isFirst);
    if (isFirst && isNewQuery) scroller.scrollTop = 0;
  });
  signal.addEventListener("abort", unsubscribe);
  follow(replica, signal);
}

/**
 * @param {string} status
 * @param {boolean} isAskedFor
 */
function show(status, isAskedFor) {
  const { entries, more, total } = replica.feed("list").getSnapshot();
  const counts = Object.fromEntries(STATUSES.map((each) => [each, replica.feed(each).getSnapshot().total ?? 0]));
  counts.all = Object.values(counts).reduce((sum, count) => sum + count);
  for (const [each, count] of Object.entries(counts)) setText(`count-${each}`, count.toLocaleString());

  rows.show(entries, isAskedFor);
  [earlier.hidden, further.hidden] = [!starts.length, !more];
  const all = counts[status || "all"];
  const [first, last] = [1, entries.length].map((place) => (all - Number(total) + place).toLocaleString());
  setText("shown", entries.length ? `${first}–${last} of ${counted(all, "order")}` : "");
  setText("no-orders", all ? "" : "No order matches.");
}

/**
 * @param {Error} error
 * @param {boolean} isNewQuery The rows on screen then answer other filters.
 */
function showFailure(error, isNewQuery) {
  setText("no-orders", `These orders could not be loaded. ${explain(error)}`);
  if (!isNewQuery) return;
  rows.show([], true);
  earlier.hidden = further.hidden = true;
  for (const each of [...STATUSES, "all"]) setText(`count-${each}`, "–");
  setText("shown", "");
}
