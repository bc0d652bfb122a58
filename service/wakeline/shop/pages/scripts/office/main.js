/** The back office: signs in, then starts each panel. */

import { askForCredential, startAccount } from "../account.js";
import { follow } from "../connection.js";
import { desk } from "../desk.js";
import { byId } from "../dom.js";
import { showOutbox } from "../outbox.js";
import { credentialRefused, user } from "../session.js";
import { startCustomers } from "./customers.js";
import { startExport } from "./monthly-export.js";
import { startOrderList } from "./order-list.js";
import { startPriceSheet } from "./price-sheet.js";

credentialRefused.addEventListener("abort", () => askForCredential("Your sign-in has ended. Sign in again to go on."));

if (user) {
  byId("office").hidden = false;
  for (const node of document.querySelectorAll(".staff")) node.toggleAttribute("hidden", !user.isStaff);
  desk.subscribe(() => showOutbox());
  follow(desk);
  startOrderList();
  startCustomers();
  if (user.isStaff) {
    startExport();
    startPriceSheet();
  }
} else {
  askForCredential("");
}
startAccount();
