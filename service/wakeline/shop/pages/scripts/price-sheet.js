/** Uploading a supplier's price sheet. */

import { byId, element, onSubmit, setText } from "./dom.js";
import { counted, messageOf } from "./formats.js";

/** @param {import("/_wakeline/client/index.js").Client} client */
export function startPriceSheet(client) {
  onSubmit("price-sheet", async (fields) => {
    const path = `/store/catalog/imports/${encodeURIComponent(String(fields.get("supplier")))}/`;
    const sheet = /** @type {File} */ (fields.get("sheet"));
    byId("rejected-rows").replaceChildren();
    setText("sheet-outcome", "Uploading…");
    try {
      const { imported, rejected, problems } = await client.upload(path, sheet, { type: "text/csv" });
      const listed = problems.length < rejected ? ` The first ${problems.length} are listed.` : "";
      setText("sheet-outcome", `${counted(imported, "row")} imported, ${rejected} rejected.${listed}`);
      byId("rejected-rows").append(...problems.map(describe));
    } catch (error) {
      setText("sheet-outcome", `The upload failed. ${messageOf(error)}`);
    }
    byId("sheet-outcome").parentElement?.scrollIntoView({ block: "nearest" });
  });
}

/** @param {{line: number, column: string | null, reason: string}} problem */
function describe({ line, column, reason }) {
  return element("li", "", element("strong", "", `Line ${line}${column ? `, ${column}` : ""}`), reason);
}
