/** Where a copy stands in each of its feeds. Nothing here does I/O. */

import { coveredOf, incomingOf, shownOf, stagedOf } from "../stores/copy.js";

/** @import { ErrorRecord } from "../errors.js" */
/** @import { Draft, State } from "../stores/copy.js" */
/** @import { Source } from "./source.js" */

/** @typedef {{ids: string[], more: boolean, count?: number, offset?: number}} List */

/**
 * @typedef {object} Layout An entry, as the service describes it to a replica.
 * @property {Record<string, string>} properties The kind of each.
 * @property {string[]} key
 * @property {Record<string, string>} [types] Postgres's name for the type of each.
 * @property {string} [entity] The same for all feeds and relations that show one entity.
 * @property {Record<string, Nested>} [nested] The properties that hold related entities.
 * @property {string} [history] Tells whether the database has been restored since.
 */

/**
 * @typedef {Layout & {many: boolean, on: Record<string, string>}} Nested `on` maps its properties to its
 *   holder's.
 */
/**
 * @typedef {{first: number, now: number}} Moved What the application began with, and what all tabs ask for
 *   now.
 */

/**
 * @typedef {object} Bookmark
 * @property {string} source The URL and query that the token is of.
 * @property {string | null} token
 * @property {boolean} windowsRead
 * @property {boolean} isReplacing The feed is being read anew, and the old entries show until that is whole.
 * @property {number | null} syncedAt When the copy last caught up, in epoch milliseconds.
 * @property {string | null} [owner] The user who last read it.
 * @property {boolean} [isShared]
 * @property {Moved} [top]
 * @property {Moved} [offset]
 * @property {List} [list] As of the token.
 * @property {List} [shownList]
 * @property {Layout} [layout] As of the token.
 * @property {Layout} [shownLayout]
 * @property {ErrorRecord} [refusal] Why the service refuses this feed alone.
 * @property {string} [rereadCause] The cause of the last 410.
 */

/** The name of a feed that has a copy to itself. */
export const ONLY = "";

/** The tables that hold what was read of a feed. */
export const tablesOf = (/** @type {string} */ feed) => [shownOf(feed), stagedOf(feed), incomingOf(feed)];

/** @type {(copy: {state: State}, feed: string | undefined) => Layout | undefined} Of the entries on show. */
export const layoutOf = ({ state }, feed) =>
  feed === undefined ? undefined : state.bookmarks[feed]?.shownLayout;

/** @param {Layout} [layout] Returns the property that other entities refer to. */
export function keyPropertyOf(layout) {
  return layout?.key?.length === 1 ? layout.key[0] : "id";
}

/** @type {(draft: Draft, feed: string, bookmark: Bookmark | null) => void} */
export function setBookmark(draft, feed, bookmark) {
  const bookmarks = { ...draft.state.bookmarks };
  if (bookmark) bookmarks[feed] = bookmark;
  else delete bookmarks[feed];
  draft.state = { ...draft.state, bookmarks };
}

/**
 * Leaves the feed as if it had never been read. Its layout stays, so that writes to it show as they will be.
 *
 * @param {Draft} draft
 * @param {string} feed
 * @param {Partial<Bookmark>} [more]
 */
export function emptyFeed(draft, feed, more) {
  for (const table of [...tablesOf(feed), coveredOf(feed)]) draft.clear(table);
  const { source, isShared, shownLayout } = draft.state.bookmarks[feed] ?? {};
  const unread = { token: null, windowsRead: false, isReplacing: false, syncedAt: null, owner: "" };
  setBookmark(draft, feed, { source, isShared, shownLayout, ...unread, ...more });
}

/**
 * Has the feed read anew, while its entries stay on show.
 *
 * @param {Draft} draft
 * @param {string} feed
 * @param {Partial<Bookmark>} more
 */
export function restartFeed(draft, feed, more) {
  for (const table of [stagedOf(feed), incomingOf(feed)]) draft.clear(table);
  const anew = { token: null, windowsRead: false, isReplacing: true, list: undefined };
  setBookmark(draft, feed, { ...draft.state.bookmarks[feed], ...anew, ...more });
}

/**
 * Makes the copy one of these sources, which a new version of an application may have changed.
 *
 * @param {Draft} draft
 * @param {Source[]} sources
 */
export function adoptSources(draft, sources) {
  const pathOf = (/** @type {string} */ source) => source.split("?")[0];
  for (const { feed, name: source, isShared } of sources) {
    const stored = draft.state.bookmarks[feed];
    if (stored?.source === source) continue;
    if (stored && feed !== ONLY && pathOf(stored.source) === pathOf(source) && hasEntries(stored)) {
      restartFeed(draft, feed, {
        source,
        syncedAt: null,
        top: undefined,
        offset: undefined,
        refusal: undefined,
      });
    } else emptyFeed(draft, feed, { source, isShared });
  }
}

/** @param {Bookmark} bookmark */
export function hasEntries({ token, isReplacing }) {
  return token !== null || isReplacing;
}
