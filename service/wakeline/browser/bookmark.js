/**
 * Where a copy stands in its feed, and how a reply moves it. Nothing here does I/O.
 *
 * Entries belong to a numbered generation. Replies fill one, and readers are shown one. The two
 * differ only after a 410, which is what keeps the old copy readable until the new one is whole.
 */

/**
 * @typedef {object} Bookmark
 * @property {string} source The URL and query that the copy is of.
 * @property {string | null} token
 * @property {boolean} windowsRead
 * @property {number} filling
 * @property {number} shown
 * @property {number | null} syncedAt When the copy last caught up, in epoch milliseconds.
 */

/** @typedef {{entry: import("./copy.js").Entry} | {removed: string}} Change */

/**
 * @typedef {object} Reply
 * @property {Change[]} changes
 * @property {string} token
 * @property {"window" | "changes"} phase
 * @property {boolean} short It holds fewer parts than its limit, or has no limit.
 */

/**
 * The stored bookmark, unless it is of another source.
 *
 * @param {Bookmark | null} stored
 * @param {string} source
 * @returns {Bookmark}
 */
export function resume(stored, source) {
  if (stored?.source === source) return stored;
  const generation = (stored?.filling ?? 0) + 1;
  return { source, token: null, windowsRead: false, filling: generation, shown: generation, syncedAt: null };
}

/**
 * @param {Bookmark} bookmark
 * @returns {Bookmark}
 */
export function afterExpiry(bookmark) {
  return { ...bookmark, token: null, windowsRead: false, filling: bookmark.filling + 1 };
}

/**
 * @param {Bookmark} bookmark
 * @param {Reply} reply
 * @param {{stop: boolean, now: number}} circumstances
 * @returns {Bookmark}
 */
export function afterReply(bookmark, reply, { stop, now }) {
  const windowsRead = reply.phase === "changes" || reply.short || stop;
  const moved = { ...bookmark, token: reply.token, windowsRead };
  return isCaughtUp(reply) ? { ...moved, shown: bookmark.filling, syncedAt: now } : moved;
}

/**
 * Windows are read at different moments, so only a short reply of changes makes a copy whole (G3).
 *
 * @param {Reply} reply
 */
export function isCaughtUp(reply) {
  return reply.phase === "changes" && reply.short;
}
