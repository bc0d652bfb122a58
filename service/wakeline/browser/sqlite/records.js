/** The client's records as the rows of the file's own tables, in the names that the Python client has for them. */

import { mapValues, parseExact, stringifyExact } from "../json.js";
import { hasEntries } from "../reading/bookmark.js";
import { aliasOf } from "../writing/overlays.js";

/** @import { Bookmark, List } from "../reading/bookmark.js" */
/** @import { State } from "../stores/copy.js" */
/** @import { StoredWrite } from "../writing/write.js" */
/** @import { SqliteFile } from "./file.js" */
/** @import { TableLayout } from "./table.js" */

const jsonOf = (/** @type {unknown} */ value) =>
  value === undefined || value === null ? null : stringifyExact(value);
const valueOf = (/** @type {string | null} */ json) => (json === null ? undefined : parseExact(json));

/**
 * @typedef {object} RecordTable
 * @property {(id?: string) => any[]} read All, or the one with that id.
 * @property {(id: string, record: any) => void} write Null deletes.
 */

/** @type {(file: SqliteFile) => RecordTable} */
export const writesIn = (file) => ({
  read: (id) =>
    file
      .run(`select * from _wakeline_outbox${id ? " where place = ?" : ""}`, ...(id ? [id] : []))
      .map(writeOf),
  write(id, /** @type {StoredWrite | null} */ write) {
    if (!write) return void file.run("delete from _wakeline_outbox where place = ?", id);
    const { place, key, user, state, basis, queuedAt, sentAt, batch, results, error, keepUntil } = write;
    const calls = write.calls.map(({ seenFrom, ...call }) => ({
      ...call,
      path: call.path.replaceAll("new%3A", "new:"),
      seen_from: seenFrom,
    }));
    file.run(
      "insert or replace into _wakeline_outbox values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
      ...[place, key, user, state, jsonOf(calls), jsonOf(basis), queuedAt, sentAt ?? null, batch ?? null],
      ...[jsonOf(results), jsonOf(error), keepUntil === undefined ? null : Math.floor(keepUntil)],
    );
  },
});

/** @type {(row: any) => StoredWrite} */
function writeOf({ place, key, user, state, ...row }) {
  const calls = valueOf(row.calls).map((/** @type {any} */ { seen_from, ...call }) =>
    seen_from ? { ...call, seenFrom: seen_from } : call,
  );
  return {
    ...{ id: String(place), place, key, user, state, calls, queuedAt: row.queued_at },
    basis: { seen: {}, assumed: {}, ...valueOf(row.basis) },
    sentAt: row.sent_at ?? undefined,
    batch: row.batch ?? undefined,
    results: valueOf(row.results),
    error: valueOf(row.error),
    keepUntil: row.keep_until ?? undefined,
  };
}

/** @type {(file: SqliteFile) => RecordTable} A key goes by its temporary id, or by its feed and given spelling. */
export function keysIn(file) {
  const named = (/** @type {string} */ id) => (id.startsWith("[") ? JSON.parse(id) : ["", id]);
  // A driver would round a long integer.
  const key =
    "iif(typeof(key) = 'integer' and key not between -9007199254740991 and 9007199254740991, '' || key, key)";
  const select = `select given, feed, user, id, ${key} as key, place from _wakeline_ids`;
  return {
    read: (id) =>
      file
        .run(
          id ? `${select} where feed = ? and given = ? order by rowid desc` : select,
          ...(id ? named(id) : []),
        )
        .map(({ given, feed, user, id: realId, key, place }) => {
          return { id: feed ? aliasOf(feed, given) : given, user, realId, key, place: place ?? 0 };
        }),
    write(id, record) {
      file.run("delete from _wakeline_ids where feed = ? and given = ?", ...named(id));
      if (!record) return;
      const { user, realId, key, place } = record;
      const keyAs = Number.isInteger(key) ? "cast(? as integer)" : "?";
      const insert = `insert into _wakeline_ids (feed, given, user, id, key, place) values (?, ?, ?, ?, ${keyAs}, ?)`;
      file.run(insert, ...named(id), user, realId, typeof key === "boolean" ? `${key}` : key, place);
    },
  };
}

/** @type {(file: SqliteFile, feed: string) => RecordTable} */
export const coveredIn = (file, feed) => ({
  read: (id) =>
    file
      .run(
        `select id, synced, set_by from _wakeline_covered where feed = ?${id === undefined ? "" : " and id = ?"}`,
        ...(id === undefined ? [feed] : [feed, id]),
      )
      .map((row) => ({ id: row.id, synced: valueOf(row.synced) ?? null, setBy: valueOf(row.set_by) })),
  write(id, covered) {
    if (!covered) return void file.run("delete from _wakeline_covered where feed = ? and id = ?", feed, id);
    const values = [feed, id, jsonOf(covered.synced), jsonOf(covered.setBy)];
    file.run("insert or replace into _wakeline_covered values (?, ?, ?, ?, null)", ...values);
  },
});

/**
 * @param {SqliteFile} file
 * @param {State} known A feed that Python has emptied has no bookmark, and is still of the source that it was.
 * @returns {{state: State, layouts: Map<string, TableLayout>}}
 */
export function readState(file, known) {
  const session = JSON.parse(file.value("select state from _wakeline_session"));
  const [bookmarks, parked] = [/** @type {State["bookmarks"]} */ ({}), new Map()];
  const layouts = new Map();
  for (const { name, bookmark, layout, shared } of file.run("select * from _wakeline_feeds")) {
    layouts.set(name, { properties: {}, key: [], columns: {}, texts: {}, ...JSON.parse(layout) });
    const stored = bookmark
      ? JSON.parse(bookmark)
      : { source: known.bookmarks[name]?.source ?? "", user: "" };
    bookmarks[name] = { ...bookmarkOf(stored, layouts.get(name)), isShared: Boolean(shared) };
  }
  for (const { user, feed, bookmark, layout } of file.run("select * from _wakeline_aside")) {
    parked.set(user, { ...parked.get(user), [feed]: bookmarkOf(JSON.parse(bookmark), JSON.parse(layout)) });
  }
  const state = {
    bookmarks,
    parked: Object.fromEntries(parked),
    user: session.user ?? null,
    callers: session.callers ?? {},
    callerClaim: session.caller_claim ?? undefined,
    unique: session.unique,
    isImplicit: session.implicit ?? false,
    lastPlace: file.value("select coalesce(max(place), 0) from _wakeline_outbox"),
    idempotencyDays: session.idempotency_days ?? undefined,
    checks: session.checks ?? false,
  };
  return { state, layouts };
}

/**
 * @param {SqliteFile} file
 * @param {State} before
 * @param {State} state
 * @param {(feed: string) => TableLayout} layoutOf
 */
export function writeState(file, before, state, layoutOf) {
  const { user, callers, isImplicit: implicit, idempotencyDays: idempotency_days, checks } = state;
  // Python lays the writes anew when it finds that flag, and so takes no account of when this client does.
  const session = JSON.stringify({
    user,
    implicit,
    callers,
    caller_claim: state.callerClaim,
    unique: state.unique,
    idempotency_days,
    checks,
    overlays_outdated: true,
  });
  file.run("update _wakeline_session set state = ? where state <> ?", session, session);
  for (const feed of Object.keys({ ...before.bookmarks, ...state.bookmarks })) {
    const bookmark = state.bookmarks[feed];
    if (!bookmark) file.run("delete from _wakeline_feeds where name = ?", feed);
    else if (bookmark !== before.bookmarks[feed]) {
      const values = [feed, rowOf(bookmark), JSON.stringify(layoutOf(feed)), Number(bookmark.isShared ?? 0)];
      file.run("insert or replace into _wakeline_feeds values (?, ?, ?, ?)", ...values);
    }
  }
  if (state.parked === before.parked) return;
  file.run("delete from _wakeline_aside");
  for (const [user, feeds] of Object.entries(state.parked)) {
    for (const [feed, bookmark] of Object.entries(feeds)) {
      const layout = JSON.stringify(
        bookmark.shownLayout ? { ...layoutOf(feed), ...bookmark.shownLayout } : {},
      );
      file.run("insert into _wakeline_aside values (?, ?, ?, ?)", user, feed, rowOf(bookmark), layout);
    }
  }
}

/** @param {Bookmark} bookmark */
function rowOf(bookmark) {
  const { source = "", token, top, offset, list, shownList, refusal, rereadCause } = bookmark;
  return JSON.stringify({
    // The two characters that URLSearchParams encodes otherwise than Python.
    source: source.replace(/\?.*/, (query) => query.replaceAll("*", "%2A").replaceAll("%7E", "~")),
    token,
    windows_read: bookmark.windowsRead,
    replacing: bookmark.isReplacing,
    synced_at: bookmark.syncedAt,
    listing: shownList,
    newest_listing: list,
    grown: top && [top.first, top.now],
    user: hasEntries(bookmark) ? bookmark.owner : "",
    history: bookmark.shownLayout?.history,
    ...{ offset, refusal, reread_cause: rereadCause },
  });
}

/** @type {(stored: any, layout: Partial<TableLayout>) => Bookmark} */
function bookmarkOf(stored, { properties = {}, key = [], types, entity, nested }) {
  const { grown, offset, refusal, history } = stored;
  const isDescribed = "id" in properties && properties.data !== "entry";
  const shown = mapValues({ properties, key, types, entity, nested, history }, (value) => value ?? undefined);
  const layout = isDescribed ? /** @type {any} */ (shown) : undefined;
  const listOf = (/** @type {List} */ list) =>
    grown && list ? { ...list, count: list.count ?? undefined } : undefined;
  return {
    source: stored.source.replace(/\?.*/, (/** @type {string} */ query) =>
      query.replaceAll("%2A", "*").replaceAll("~", "%7E"),
    ),
    token: stored.token ?? null,
    windowsRead: stored.windows_read ?? false,
    isReplacing: stored.replacing ?? false,
    syncedAt: stored.synced_at ?? null,
    owner: stored.user ?? null,
    top: grown ? { first: grown[0], now: grown[1] } : undefined,
    list: listOf(stored.newest_listing),
    shownList: listOf(stored.listing),
    ...{ layout, shownLayout: layout, offset, refusal, rereadCause: stored.reread_cause },
  };
}
