/** The customers. Staff add them and give them to reps, through the outbox, so each change shows at once. */

import { customers, desk, saved } from "../desk.js";
import { button, byId, element, onSubmit, setOptions, setText } from "../dom.js";
import { counted, plain, wordsOf } from "../formats.js";
import { LiveRows } from "../live-rows.js";
import { user } from "../session.js";

/** @import { Customer } from "../desk.js" */

const MOST_SHOWN = 100;
const typed = byId("customer-name", "input");
const rows = new LiveRows(byId("customers"), customerRow);

export function startCustomers() {
  desk.feed("customers").subscribe(({ changed, removed }) => (changed.length || removed.length) && show(false));
  desk.feed("reps").subscribe(({ changed, removed }) => {
    if (!changed.length && !removed.length) return;
    setOptions(byId("rep", "select"), [["", "All reps"], ...reps()]);
    rows.show([], true); // Each row has a menu of the reps.
    show(true);
  });
  typed.addEventListener("input", () => show(true));
  onSubmit("customer-form", add);
}

function reps() {
  const { entries } = desk.feed("reps").getSnapshot();
  return entries.map(({ id, name }) => [id, name]).sort((a, b) => a[1].localeCompare(b[1]));
}

/** @param {boolean} isAskedFor */
function show(isAskedFor) {
  const words = wordsOf(typed.value);
  const found = customers().filter(({ name }) => words.every((word) => plain(name).includes(word)));
  rows.show(found.slice(0, MOST_SHOWN), isAskedFor);
  setText(
    "customer-count",
    `${found.length > MOST_SHOWN ? `The first ${MOST_SHOWN} of ` : ""}${counted(found.length, "customer")}`,
  );
  if (isAskedFor) setText("customer-problem", "");
}

async function add() {
  if (!user?.isStaff) return;
  const name = typed.value.replace(/\s+/g, " ").trim();
  const same = customers().find((each) => wordsOf(each.name).join() === wordsOf(name).join());
  if (!/[\p{Letter}\p{Number}]/u.test(name)) setText("customer-problem", "Type the customer’s name.");
  else if (same) setText("customer-problem", `${same.name} is a customer already.`);
  else await saved(desk.write((write) => write.create("customers", { name })));
}

function customerRow() {
  /** @type {Customer} */
  let customer;
  const [name, select] = [element("bdi", ""), element("select", "")];
  setOptions(select, [["", "No rep"], ...reps()]);
  // An arrow key changes a closed menu at once, so a choice counts only when it is saved.
  const save = button("Save", "approve", async () => {
    select.focus();
    await saved(desk.write((write) => write.update("customers", customer.id, { rep_id: select.value || null })));
    show(desk.feed("customers").get(customer.id) ?? customer);
  });
  const controls = element("span", "controls", select, save);
  select.addEventListener("change", () => (save.hidden = select.value === (customer.rep_id ?? "")));
  select.addEventListener("keydown", ({ key }) => key === "Escape" && show(customer));

  /** @param {Customer} shown */
  function show(shown) {
    customer = shown;
    name.textContent = customer.name;
    select.ariaLabel = `Rep of ${customer.name}`;
    select.value = customer.rep_id ?? "";
    save.ariaLabel = `Save the rep of ${customer.name}`;
    save.hidden = true;
  }
  return { node: element("li", "", name, user?.isStaff ? controls : ""), show };
}
