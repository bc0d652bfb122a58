/** Messages. They lie over the page, so that nothing moves under the pointer when one comes or goes. */

import { button, byId, element } from "./dom.js";

/** @typedef {{title: string, text: string, actions?: Record<string, () => unknown>}} Notice */

/** @type {Map<string, HTMLElement>} */
const shown = new Map();

/**
 * Shows the one notice about a subject, or takes it away.
 *
 * @param {string} subject
 * @param {Notice | null} notice
 */
export function setNotice(subject, notice) {
  const before = shown.get(subject);
  if (before?.firstChild?.textContent === (notice ? notice.title + notice.text : undefined)) return;
  if (before?.contains(document.activeElement)) byId("search").focus();
  before?.remove();
  shown.delete(subject);
  if (!notice) return;
  const buttons = Object.entries(notice.actions ?? {}).map(([label, act]) => button(label, "", act));
  const node = element("div", "notice", element("p", "", element("strong", "", notice.title), notice.text), ...buttons);
  shown.set(subject, node);
  byId("notices").prepend(node);
}

/**
 * Stays until it is dismissed or replaced.
 *
 * @param {string} title
 * @param {string} text
 */
export function notify(title, text) {
  setNotice("news", { title, text, actions: { Dismiss: () => setNotice("news", null) } });
}

// Whatever lies outside an open dialog is covered, and cannot be reached.
const area = byId("notices");
const rehouse = () => (document.querySelector("dialog[open]:not(#confirm, #waiting)") ?? document.body).append(area);
new MutationObserver(rehouse).observe(document.body, { subtree: true, attributeFilter: ["open"] });
// The page grows by their height, so that its end can be scrolled clear of them.
new ResizeObserver(() => {
  const covered = area.offsetHeight && innerHeight - area.getBoundingClientRect().top;
  document.body.style.setProperty("--notices", `${covered}px`);
}).observe(area);
addEventListener("keydown", ({ key }) => key === "Escape" && setNotice("news", null));
