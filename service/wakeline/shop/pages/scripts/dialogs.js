/** Opening dialogs, and asking before something that cannot be undone. */

import { byId, element } from "./dom.js";

/**
 * A browser gives the focus back to the button that opened a dialog. In a live list, that button may have gone.
 *
 * @param {HTMLDialogElement} dialog
 * @returns {Promise<string>} The value of the button that closed it.
 */
export function openDialog(dialog) {
  const opener = document.activeElement;
  const heir = opener?.closest(".scroller") ?? byId("search");
  dialog.returnValue = "";
  if (!dialog.open) dialog.showModal();
  return new Promise((resolve) => {
    const closed = () => {
      const isLost = !opener?.checkVisibility({ visibilityProperty: true });
      if (isLost && heir instanceof HTMLElement) heir.focus();
      resolve(dialog.returnValue);
    };
    dialog.addEventListener("close", closed, { once: true });
  });
}

/**
 * @param {string} question
 * @param {string} subject
 * @param {string} yes The label of the button that agrees.
 */
export async function confirmed(question, subject, yes) {
  const [keep, agree] = [element("button", "", "Keep it"), element("button", "danger", yes)];
  const choices = element("form", "choices", keep, agree);
  const dialog = element("dialog", "", element("h2", "", question), element("p", "muted", subject), choices);
  Object.assign(dialog, { id: "confirm", ariaLabel: `${question} ${subject}` });
  [choices.method, agree.value] = ["dialog", "yes"];
  document.body.append(dialog);
  const answer = await openDialog(dialog);
  dialog.remove();
  return answer === "yes";
}
