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

/**
 * @template {keyof HTMLElementTagNameMap} [Tag="div"]
 * @param {string} id
 * @param {Tag} [_tag] Tells the type checker what it is.
 */
export function byId(id, _tag) {
  return /** @type {HTMLElementTagNameMap[Tag]} */ (document.getElementById(id));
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
  const form = byId(id, "form");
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

/**
 * A button that ignores a press while the last one is still running.
 *
 * @param {string} label
 * @param {string} className
 * @param {() => unknown} act
 */
export function button(label, className, act) {
  const node = element("button", className, label);
  node.type = "button";
  node.addEventListener("click", async () => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await act();
    } finally {
      node.ariaBusy = null;
    }
  });
  return node;
}

/** @param {string} status */
export function badge(status) {
  const node = element("span", "badge", status);
  node.dataset.status = status;
  return node;
}

/**
 * Keeps the choice if it is still there. Otherwise it takes the first, and tells the form, as a person's choice would.
 * Equal options stay, so an open menu does too.
 *
 * @param {HTMLSelectElement} select
 * @param {string[][]} options Each a value and its label.
 */
export function setOptions(select, options) {
  if (JSON.stringify([...select.options].map(({ value, label }) => [value, label])) === JSON.stringify(options)) return;
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, label]) => new Option(label, value, false, value === chosen)));
  if (select.value !== chosen) select.dispatchEvent(new Event("input", { bubbles: true }));
}

/**
 * @param {string} name
 * @param {Blob} file
 */
export function download(name, file) {
  const href = URL.createObjectURL(file);
  Object.assign(element("a", ""), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// The first click of a double-click may open or close a dialog. The second is not meant for what it then hits.
/** @type {Element | null} */
let clicked = null;
addEventListener(
  "click",
  (event) => {
    const target = /** @type {Element} */ (event.target).closest("button, a, select");
    if (event.detail < 2) clicked = target;
    if (event.detail < 2 || !target || target === clicked) return;
    event.preventDefault();
    event.stopPropagation();
  },
  { capture: true },
);
