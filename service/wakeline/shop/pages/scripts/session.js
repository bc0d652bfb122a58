/** Who is signed in. The page reads the credential only to choose routes: the server decides what they may see. */

import { Client } from "/_wakeline/client/index.js";

const KEY = "wakeline-shop-credential";
const RETRY_MS = 1000;
const [refusal, change] = [new AbortController(), new AbortController()];

takeCredentialFromLink();
addEventListener("hashchange", () => takeCredentialFromLink() && startAgain());
addEventListener("storage", ({ key }) => key === KEY && startAgain()); // Another tab has signed in or out.

export const credential = localStorage.getItem(KEY);
export const user = userOf(credential ?? "");
/** Aborts once the server has refused the credential, whichever request it was on. */
export const credentialRefused = refusal.signal;
/** Aborts once somebody has signed in or out. The page then loads again, as soon as it can. */
export const userChanged = change.signal;

export const client = new Client("/", {
  user: user?.id ?? null,
  credential({ renew }) {
    if (renew) refusal.abort();
    return credential;
  },
});

/** @param {"orders" | "lines" | "customers"} collection */
export function pathOf(collection) {
  return `/store/${collection}/${user?.isStaff ? "" : "mine/"}`;
}

/** @param {string | null} credential None signs out. */
export function signIn(credential) {
  if (credential) localStorage.setItem(KEY, credential);
  else localStorage.removeItem(KEY);
  startAgain();
}

/** Without a connection, only a page that the service worker keeps can load. Any other would be the browser's error. */
async function startAgain() {
  if (userChanged.aborted) return;
  change.abort();
  while (
    !navigator.serviceWorker?.controller &&
    !(await fetch(location.pathname).then(
      ({ ok }) => ok,
      () => false,
    ))
  ) {
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  location.reload();
}

/** A fragment is never sent to a server. Taking it out keeps it from being copied with the address. */
function takeCredentialFromLink() {
  const credential = new URLSearchParams(location.hash.slice(1)).get("credential");
  if (!credential) return false;
  localStorage.setItem(KEY, credential);
  history.replaceState(null, "", location.pathname);
  return true;
}

/** @param {string} credential */
export function userOf(credential) {
  try {
    const binary = atob(credential.split(".")[1].replaceAll("-", "+").replaceAll("_", "/"));
    const { sub, roles } = JSON.parse(new TextDecoder().decode(Uint8Array.from(binary, (byte) => byte.charCodeAt(0))));
    const isStaff = roles.includes("staff");
    return isStaff || roles.includes("rep") ? { id: String(sub), isStaff } : null;
  } catch {
    return null;
  }
}
