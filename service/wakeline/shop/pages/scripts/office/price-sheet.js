/** Uploading a supplier's price sheet. */

import { ConnectionLost, Rejection } from "/_wakeline/client/index.js";
import { follow } from "../connection.js";
import { byId, element, onSubmit, setOptions } from "../dom.js";
import { counted } from "../formats.js";
import { explain } from "../problems.js";
import { client } from "../session.js";
import { stoppable } from "./long-work.js";

/** @typedef {{line: number, column: string | null, reason: string}} Problem */

const WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
const UNCERTAIN = "Either all of the sheet was imported or none of it. It is safe to upload it again.";
const [chooser, supplier] = [byId("sheet", "input"), byId("supplier", "select")];

export function startPriceSheet() {
  onSubmit("price-sheet", stoppable("upload", upload));
  const suppliers = client.feed("/store/catalog/suppliers/");
  suppliers.subscribe(() => {
    const names = suppliers.getSnapshot().entries.map((group) => group.supplier);
    setOptions(supplier, [["", "Choose…"], ...names.sort().map((name) => [name, name])]);
  });
  follow(suppliers);
}

/** @param {AbortSignal} signal */
async function upload(signal) {
  byId("sheet-problems").replaceChildren();
  // A browser refuses to read a file that was saved after it was chosen, and `fetch` would blame the network.
  const sheet = await chooser.files?.[0].arrayBuffer().catch(() => null);
  if (!sheet) {
    chooser.value = "";
    chooser.focus();
    return "The sheet has changed since you chose it. Choose it again.";
  }
  try {
    const path = `/store/catalog/imports/${encodeURIComponent(supplier.value)}/`;
    const type = /\.xlsx$/i.test(String(chooser.files?.[0].name)) ? WORKBOOK : "text/csv";
    return report(await client.upload(path, sheet, { type, signal }));
  } catch (error) {
    if (signal.aborted) return `Stopped. ${UNCERTAIN}`;
    if (error instanceof Rejection && [400, 413, 415, 422].includes(Number(error.status))) {
      return `Nothing was imported. ${error.message}`;
    }
    return error instanceof ConnectionLost
      ? `No answer came. ${UNCERTAIN}`
      : `${explain(error)} Upload it again later.`;
  }
}

/** @param {{imported: number, rejected: number, problems: Problem[]}} outcome */
function report({ imported, rejected, problems }) {
  const unknown = problems.filter(({ column }) => column && !["id", "name", "price"].includes(column));
  const ofRows = problems.filter((problem) => !unknown.includes(problem));
  byId("sheet-problems").append(...ofRows.map(describe));
  return [
    ...unknown.map(({ column }) => `The column “${column}” was left out.`),
    unknown.length ? "Only columns named id, name and price are read." : "",
    `${counted(imported, "row")} imported, ${rejected.toLocaleString()} rejected.`,
    ofRows.length < rejected ? `The first ${ofRows.length} are listed.` : "",
  ].join(" ");
}

/** @param {Problem} problem */
function describe({ line, column, reason }) {
  return element("li", "", element("strong", "", `Line ${line}${column ? `, ${column}` : ""}`), reason);
}
