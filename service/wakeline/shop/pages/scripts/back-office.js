/** The back office: signs in, then starts each panel. */

import { Client, Rejection } from "/_wakeline/client/index.js";
import { byId, onSubmit, setText } from "./dom.js";
import { messageOf } from "./formats.js";
import { startExport } from "./monthly-export.js";
import { followNewestOrders } from "./newest-orders.js";
import { notify } from "./notices.js";
import { startOrderActions } from "./order-actions.js";
import { OrderTable } from "./order-table.js";
import { startPriceSheet } from "./price-sheet.js";

const CREDENTIAL = "wakeline-shop-credential";

/** A fragment is never sent to a server. Taking it out keeps it from being copied with the address. */
function takeCredentialFromLink() {
  const credential = new URLSearchParams(location.hash.slice(1)).get("credential");
  if (!credential) return false;
  localStorage.setItem(CREDENTIAL, credential);
  history.replaceState(null, "", location.pathname);
  return true;
}

/** @param {string} problem */
function askForCredential(problem) {
  byId("office").hidden = true;
  byId("sign-in").hidden = false;
  setText("sign-in-problem", problem);
}

/** @param {unknown} error */
function onFeedFailure(error) {
  const refused = error instanceof Rejection && (error.status === 401 || error.status === 403);
  if (refused) askForCredential(error.message);
  else notify("The orders have stopped updating", messageOf(error));
}

function openOffice() {
  const client = new Client("/", { credential: () => localStorage.getItem(CREDENTIAL) });
  const table = new OrderTable(startOrderActions(client));
  byId("office").hidden = false;
  byId("skip-orders").addEventListener("click", () => byId("run-export").focus());
  followNewestOrders(client, (orders) => table.show(orders), onFeedFailure);
  startExport(client);
  startPriceSheet(client);
}

onSubmit("sign-in", (fields) => {
  localStorage.setItem(CREDENTIAL, String(fields.get("credential")).trim());
  location.reload();
});
addEventListener("hashchange", () => takeCredentialFromLink() && location.reload());

takeCredentialFromLink();
if (localStorage.getItem(CREDENTIAL)) openOffice();
else askForCredential("");
