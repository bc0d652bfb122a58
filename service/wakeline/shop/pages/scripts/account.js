/** Signing in and out. Each page has the form itself, so both work with no connection. */

import { desk } from "./desk.js";
import { byId, onSubmit, setText } from "./dom.js";
import { counted } from "./formats.js";
import { notify } from "./notices.js";
import { explain } from "./problems.js";
import { credential, signIn, user, userChanged, userOf } from "./session.js";

const FAREWELL = "wakeline-shop-farewell";
const NOT_OURS = "That is not the credential of staff or of a rep.";

export function startAccount() {
  onSubmit("sign-in", () => {
    const typed = byId("credential", "input").value.trim();
    if (!userOf(typed)) return setText("sign-in-problem", NOT_OURS);
    sessionStorage.removeItem(FAREWELL);
    setText("sign-in-problem", "");
    setText("sign-in-news", "You are signed in. This page opens as soon as the shop can be reached.");
    signIn(typed);
  });
  userChanged.addEventListener("abort", () => {
    byId("account").hidden = byId("notices").hidden = true;
    askForCredential("");
  });
  if (!user) {
    if (credential || sessionStorage.getItem(FAREWELL)) askForCredential(credential ? NOT_OURS : "");
    sessionStorage.removeItem(FAREWELL);
    return;
  }
  const reps = desk.feed("reps");
  const showName = () => setText("user", reps.get(String(user?.id))?.name ?? String(user?.id));
  reps.subscribe(showName);
  showName();
  byId("account").hidden = false;
  byId("sign-out").addEventListener("click", signOut);
}

/** @param {string} problem */
export function askForCredential(problem) {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  for (const node of document.querySelectorAll(".personal")) node.toggleAttribute("hidden", true);
  byId("sign-in").hidden = false;
  setText("sign-in-problem", problem);
  const farewell = sessionStorage.getItem(FAREWELL);
  if (farewell) setText("sign-in-news", farewell);
  byId("credential").focus();
}

async function signOut() {
  try {
    const unsent = await desk.signOut();
    const kept = `This device keeps ${counted(unsent, "unsent change")} of yours, to send when you sign in again.`;
    if (unsent) sessionStorage.setItem(FAREWELL, kept);
    signIn(null);
  } catch (error) {
    notify("You are still signed in", explain(error));
  }
}
