/** What releases 0.1 and 0.2 stored in IndexedDB, in today's form. Nothing here does I/O. */

import { mapValues } from "../json.js";
import { ONLY } from "../reading/bookmark.js";
import { isTemporary } from "../writing/batch.js";
import { EMPTY, IDS, WRITES, incomingOf, shownOf, stagedOf } from "./copy.js";

/** @import { Bookmark } from "../reading/bookmark.js" */
/** @import { CallAt, StoredWrite } from "../writing/write.js" */
/** @import { Edits, Head } from "./copy.js" */

/**
 * @param {any} old The head. That of 0.1 has one bookmark and no state.
 * @param {any[]} writes
 * @param {any[]} keys Those that temporary ids were given.
 * @returns {{head: Head, edits: Edits}}
 */
export function upgraded(old, writes, keys) {
  const { bookmarks, caller, idempotencyDays } = old.state ?? { bookmarks: { [ONLY]: old.bookmark } };
  const lastShelf = Math.max(0, ...Object.values(bookmarks).map(({ filling }) => filling));
  /** @type {Head["shelves"]} */
  const shelves = { [WRITES]: lastShelf + 1, [IDS]: lastShelf + 2 };
  for (const [feed, { shown, filling }] of Object.entries(bookmarks)) {
    shelves[shownOf(feed)] = shown;
    if (filling === shown) shelves[stagedOf(feed)] = `staged for ${shown}`;
    else shelves[incomingOf(feed)] = filling;
  }
  const outbox = outboxOf(writes);
  const ids = keys.map(({ id, key, number }) => ({
    id,
    place: 0,
    user: caller ?? null,
    realId: String(key),
    key: number ?? key,
  }));
  const state = {
    ...EMPTY,
    // A replica with no caller was read by nobody. Who read a lone feed is not known.
    bookmarks: mapValues(bookmarks, (each, feed) =>
      bookmarkOf(each, feed === ONLY ? undefined : (caller ?? "")),
    ),
    user: caller ?? null,
    callers: callersOf(caller, writes),
    lastPlace: outbox.at(-1)?.place ?? 0,
    idempotencyDays,
  };
  const byId = (/** @type {{id: string}[]} */ rows) => new Map(rows.map((row) => [row.id, row]));
  return {
    head: { state, shelves, lastShelf: lastShelf + 2 },
    edits: new Map([
      [shelves[WRITES], byId(outbox)],
      [shelves[IDS], byId(ids)],
    ]),
  };
}

/** @type {(old: any, owner: string | undefined) => Bookmark} */
function bookmarkOf({ shown, filling, key, ...kept }, owner) {
  const layout = key && { key: [key.property], properties: { id: key.kind } };
  return { ...kept, isReplacing: filling !== shown, owner, layout, shownLayout: layout };
}

/** @type {(last: any, writes: any[]) => Record<string, string>} Each user was named as their caller. */
export function callersOf(last, writes) {
  const names = [last, ...writes.map(({ caller }) => caller)].filter(Boolean);
  return Object.fromEntries(names.map((name) => [name, name]));
}

/**
 * @param {any[]} writes
 * @returns {StoredWrite[]}
 */
export function outboxOf(writes) {
  /** @type {Map<string, CallAt>} The last update of each property. */
  const setBy = new Map();
  const written = new Set();
  return writes
    .sort((a, b) => a.number - b.number)
    .map(({ id: key, number: place, state, calls, caller = null, queuedAt, sent, error }) => {
      const unread = state === "queued" && written.size ? [...written].sort() : undefined;
      for (const [index, call] of calls.entries()) {
        if (call.feed) written.add(call.feed);
        const isOwnKey = JSON.stringify(call.body ?? {}).includes(call.id);
        if (call.method === "POST" && isTemporary(call.id) && !isOwnKey) call.temporary = true;
        if (call.method !== "PATCH" || error) continue;
        for (const name of Object.keys(call.body ?? {})) {
          const cell = JSON.stringify([caller, call.feed, call.id, name]);
          if (setBy.has(cell) && name in (call.seen ?? {})) {
            call.seenFrom = { ...call.seenFrom, [name]: setBy.get(cell) };
          }
          setBy.set(cell, [place, index]);
        }
      }
      return {
        id: String(place),
        place,
        key,
        user: caller,
        state: state === "queued" && sent ? "unanswered" : state,
        calls,
        basis: { seen: {}, assumed: {}, unread },
        queuedAt,
        sentAt: sent?.at,
        batch: sent && (sent.calls ?? JSON.stringify(JSON.parse(sent.body).calls)),
        error,
      };
    });
}
