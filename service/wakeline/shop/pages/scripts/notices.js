/** A message that stays until it is dismissed or replaced. */

import { byId, element } from "./dom.js";

/**
 * @param {string} title
 * @param {string} text
 */
export function notify(title, text) {
  const dismiss = element("button", "", "Dismiss");
  const message = element("p", "", element("strong", "", title), text);
  dismiss.addEventListener("click", () => byId("notices").replaceChildren());
  byId("notices").replaceChildren(element("div", "notice", message, dismiss));
}

addEventListener("keydown", ({ key }) => key === "Escape" && byId("notices").replaceChildren());
