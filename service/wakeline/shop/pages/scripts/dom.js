/** Building the page from nodes. No string is ever parsed as HTML, so stored text stays text. */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {...(Node | string)} children
 */
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Leaves equal text alone, so that a screen reader does not repeat it.
 *
 * @param {string} id
 * @param {string} text
 */
export function setText(id, text) {
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/**
 * Ignores a submission while the last one is still running.
 *
 * @param {string} id
 * @param {(fields: FormData, form: HTMLFormElement) => Promise<void> | void} handle
 */
export function onSubmit(id, handle) {
  const form = /** @type {HTMLFormElement} */ (byId(id));
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (form.ariaBusy) return;
    form.ariaBusy = "true";
    try {
      await handle(new FormData(form), form);
    } finally {
      form.ariaBusy = null;
    }
  });
}

/** @param {HTMLElement} node Something that has just changed. */
export function highlight(node) {
  const color = getComputedStyle(node).getPropertyValue("--highlight");
  node.animate({ backgroundColor: [color], offset: [0] }, { duration: 2500, easing: "ease-in" });
}
