/** The numbered pages below the list. */

import { button, byId, element } from "../dom.js";

const NEAR = 1;
let drawn = "";

/**
 * Shows the first page, the last, and those near the current one.
 *
 * @param {number} current
 * @param {number} last
 * @param {(page: number) => void} turnTo
 */
export function showPages(current, last, turnTo) {
  if (drawn === (drawn = `${current} of ${last}`)) return;
  const bar = byId("pages");
  const hadFocus = bar.contains(document.activeElement);
  const near = Array.from({ length: 2 * NEAR + 1 }, (_, at) => current - NEAR + at);
  const pages = [...new Set([1, ...near.filter((page) => page > 0 && page <= last), last])];
  const nodes = pages.flatMap((page, at) => {
    const node = button(page.toLocaleString(), page === current ? "approve" : "quiet", () => turnTo(page));
    Object.assign(node, { ariaLabel: `Page ${page}`, ariaCurrent: page === current ? "page" : null });
    return page > pages[at - 1] + 1 ? [element("span", "", "…"), node] : [node];
  });
  bar.replaceChildren(...nodes);
  if (hadFocus) nodes.find(({ ariaCurrent }) => ariaCurrent)?.focus();
}
