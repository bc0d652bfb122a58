/**
 * Whose rows and writes a copy shows (G17). Nothing here does I/O.
 *
 * A *user* is who the device says is signed in, which it can tell offline. A *caller* is who the service
 * says has asked. Each batch names its user's caller, so the service takes it from nobody else.
 */

import { mapValues, parseExact, parsed, rounded, stringifyExact } from "./json.js";
import { ONLY, emptyFeed, hasEntries, setBookmark, tablesOf } from "./reading/bookmark.js";
import { WRITES, parkedOf } from "./stores/copy.js";

/** @import { Bookmark } from "./reading/bookmark.js" */
/** @import { Draft, State } from "./stores/copy.js" */
/** @import { Credential } from "./transport.js" */
/** @import { ClientOptions } from "./types/index.js" */
/** @import { StoredWrite } from "./writing/write.js" */

/**
 * What the device says of its user: a name, or else the credential that it could not read, or null for none.
 * It has neither where the credential could not be had.
 *
 * @typedef {{name?: string, credential?: string | null}} Identity
 */

export const NOBODY = "";

const SUBJECT_CLAIMS = ["sub", "user_id"];
const PERSONAL_CLAIMS = ["email", "username", "preferred_username", "uid", "userId"];
const PASSING_CLAIMS = ["exp", "iat", "nbf", "jti", "auth_time", "nonce"];

/**
 * @param {ClientOptions["user"]} user
 * @param {() => Credential | Promise<Credential>} credential
 * @returns {Identity | Promise<Identity>} A promise only if one of the two gave one.
 */
export function identify(user, credential) {
  const named = typeof user === "function" ? user() : user;
  if (named instanceof Promise) return named.then((name) => identify(name, credential));
  if (String(named ?? NOBODY)) return { name: String(named) };
  // If it fails, the request that needs the credential reports why.
  try {
    const given = credential();
    return given && typeof given === "object"
      ? Promise.resolve(given).then(identityOf, () => ({}))
      : identityOf(given);
  } catch {
    return {};
  }
}

let lastRead = { credential: "", name: /** @type {string | undefined} */ (undefined) };

/** @type {(credential: Credential) => Identity} */
function identityOf(credential) {
  if (!credential) return { credential: null };
  if (credential !== lastRead.credential) lastRead = { credential, name: subjectOf(credential) };
  return lastRead.name ? { name: lastRead.name } : { credential };
}

/**
 * The signature is not checked. That is for the service, and whoever holds the device can read its storage.
 *
 * @param {string} credential
 * @returns {string | undefined} Nothing unless it is a JSON Web Token.
 */
function subjectOf(credential) {
  try {
    const payload = atob(credential.split(".")[1].replace(/-/g, "+").replace(/_/g, "/"));
    const claims = parseExact(decodeURIComponent(escape(payload)));
    if (claims.constructor !== Object) return undefined;
    const subject = SUBJECT_CLAIMS.map((name) => nameIn(claims[name])).find(Boolean);
    if (subject) return subject;
    // Whichever claim the service reads, two users differ in it. Unless one is known to name a person, that
    // may even be a claim that each renewal changes, since the service can look a credential up by it.
    const passing = PERSONAL_CLAIMS.some((name) => nameIn(claims[name])) ? PASSING_CLAIMS : [];
    return stringifyExact(Object.fromEntries(Object.entries(claims).filter(([name]) => !passing.includes(name))));
  } catch {
    return undefined;
  }
}

/** @type {(claim: unknown) => string | undefined} */
function nameIn(claim) {
  if (typeof rounded(claim) === "number") return stringifyExact(claim);
  return typeof claim === "string" ? claim : undefined;
}

/**
 * For a user who is known only by a credential's claims: the one of them that the service reads.
 *
 * @template {string | null | undefined} T
 * @param {State} state
 * @param {T} user
 * @returns {T | string}
 */
export function namedIn({ callerClaim: claim }, user) {
  if (!claim || !user?.startsWith("{")) return user;
  const claims = parsed(user, parseExact);
  return nameIn(claims[claim] ?? claim.split(".").reduce((inner, name) => inner?.[name], claims)) || user;
}

/**
 * Takes in which claim the service reads. It tells apart those who were known by all their claims.
 *
 * @param {Draft} draft
 * @param {string | undefined} callerClaim
 * @param {(earlier: string, user: string) => void} handOver Moves the writes.
 */
export function nameUsersBy(draft, callerClaim, handOver) {
  if (callerClaim === draft.state.callerClaim) return;
  const state = { ...draft.state, callerClaim };
  const callers = Object.entries(state.callers).map(([name, caller]) => [namedIn(state, name), caller]);
  const bookmarks = mapValues(state.bookmarks, (each) => ({ ...each, owner: namedIn(state, each.owner) }));
  draft.state = { ...state, bookmarks, callers: Object.fromEntries(callers) };
  const writers = [...draft.rows(WRITES)].map(({ user }) => user);
  for (const name of new Set([...Object.keys(state.callers), ...writers])) {
    if (namedIn(state, name) === name) continue;
    handOver(name, namedIn(state, name));
    eraseParked(draft, name);
  }
}

/**
 * @param {State} state
 * @param {string} caller Returns the names that only stood for it, whose writes follow it to another name.
 */
export function standInsFor({ callers }, caller) {
  const named = Object.keys(callers).filter((user) => callers[user] === caller);
  return named.filter((user) => user === caller || user.startsWith("{"));
}

/** @param {State} state Returns the present user's name at the service, as far as that is known. */
export function callerOf({ user, callers }) {
  const known = callers[user ?? NOBODY];
  return typeof known === "string" ? known : null;
}

/** @param {State} state */
export function hasHadUser({ callers }) {
  return Object.keys(callers).length > 0;
}

/**
 * Writes of an unknown user are sent as nobody's for as long as there has been nobody else.
 *
 * @param {State} state
 * @param {StoredWrite} write
 */
export function isOwn(state, { user }) {
  return user === state.user || (user === null && state.user === NOBODY && !hasHadUser(state));
}

/** @param {Bookmark} bookmark Whether only its owner may see it. */
function isPrivate({ isShared, owner }) {
  return !isShared && owner !== NOBODY && owner !== undefined;
}

/**
 * Puts other users' feeds aside, and brings back those of `user`.
 *
 * @param {Draft} draft With no write laid into it.
 * @param {string | null} user
 */
export function switchFeeds(draft, user) {
  for (const [feed, bookmark] of Object.entries(draft.state.bookmarks)) {
    const { owner } = bookmark;
    if (owner === undefined && user) setBookmark(draft, feed, { ...bookmark, owner: user });
    else if (isPrivate(bookmark) && owner !== user) {
      if (owner && feed !== ONLY && hasEntries(bookmark)) park(draft, owner, feed);
      emptyFeed(draft, feed);
    }
  }
  // What the service has refused one user says nothing of the next.
  const { state } = draft;
  const bookmarks = mapValues(state.bookmarks, (each) =>
    state.user === user ? each : { ...each, refusal: undefined },
  );
  draft.state = { ...state, bookmarks, user };
  if (!user) return;
  for (const [feed, bookmark] of Object.entries(parkedFor(draft.state, user))) {
    const there = draft.state.bookmarks[feed];
    if (!there || (there.isShared && hasEntries(there))) continue;
    draft.describe(feed, bookmark.shownLayout);
    for (const table of tablesOf(feed)) draft.move(parkedOf(user, table), table);
    setBookmark(draft, feed, { ...bookmark, isShared: there.isShared });
  }
  eraseParked(draft, user);
}

/** @param {Draft} draft With no write laid into it. Erases what was read as its user, and has none then. */
export function eraseUser(draft) {
  for (const [feed, bookmark] of Object.entries(draft.state.bookmarks)) {
    if (!bookmark.isShared && bookmark.owner !== NOBODY) emptyFeed(draft, feed);
  }
  draft.state = { ...draft.state, user: null, isImplicit: false };
}

/** @type {(draft: Draft, user: string) => void} */
export function eraseParked(draft, user) {
  for (const table of Object.keys(parkedFor(draft.state, user)).flatMap(tablesOf)) {
    draft.clear(parkedOf(user, table));
  }
  const parked = Object.entries(draft.state.parked).filter(([other]) => other !== user);
  draft.state = { ...draft.state, parked: Object.fromEntries(parked) };
}

/** @type {(draft: Draft, user: string, feed: string) => void} */
function park(draft, user, feed) {
  const { state } = draft;
  for (const table of tablesOf(feed)) draft.move(table, parkedOf(user, table));
  const theirs = { ...parkedFor(state, user), [feed]: state.bookmarks[feed] };
  draft.state = { ...state, parked: { ...state.parked, [user]: theirs } };
}

/** @type {(state: State, user: string) => Record<string, Bookmark>} */
function parkedFor({ parked }, user) {
  return Object.hasOwn(parked, user) ? parked[user] : {};
}
