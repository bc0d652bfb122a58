/** A feed as a collection of TanStack DB. */

/** @import { Difference } from "./types/index.js" */
/** @import * as declared from "./types/tanstack.js" */

/** @type {typeof declared.feedCollectionOptions} */
export const feedCollectionOptions = (feed) => ({
  getKey: ({ id }) => id,
  sync: {
    rowUpdateMode: "full",
    sync({ begin, write, commit, markReady, markError }) {
      const held = new Set();
      let isReady = false;
      /** @param {Difference<any>} difference */
      const take = ({ changed, removed }) => {
        if (changed.length || removed.length) {
          begin();
          for (const value of changed) {
            write({ type: held.has(value.id) ? "update" : "insert", value });
            held.add(value.id);
          }
          for (const key of removed) if (held.delete(key)) write({ type: "delete", key });
          commit();
        }
        if (isReady || !feed.getSnapshot().complete) return;
        isReady = true;
        markReady();
      };
      const unsubscribe = feed.subscribe(take);
      take({ changed: feed.getSnapshot().entries, removed: [] });
      const inUse = new AbortController();
      feed.follow({ signal: inUse.signal }).catch(markError);
      return () => {
        unsubscribe();
        inUse.abort();
      };
    },
  },
});

/** @type {typeof declared.replicaCollectionOptions} */
export const replicaCollectionOptions = (replica, feed) => {
  // The outbox shows a write as soon as it has stored it, so TanStack's own overlay can go then, offline too.
  /** @param {{transaction: {mutations: import("@tanstack/db").PendingMutation<any>[]}}} mutated */
  const queue = async ({ transaction }) => {
    await replica.write((write) => {
      for (const { type, key, changes, original, modified } of transaction.mutations) {
        // A property that is deleted or set to undefined is to be emptied. JSON would leave it out.
        const emptied = Object.entries(type === "update" ? original : {})
          .filter(
            ([name, value]) => !name.startsWith("$") && value !== undefined && modified[name] === undefined,
          )
          .map(([name]) => [name, null]);
        if (type === "insert") write.create(feed, changes);
        else if (type === "update") write.update(feed, key, { ...changes, ...Object.fromEntries(emptied) });
        else write.delete(feed, key);
      }
    });
  };
  return { ...feedCollectionOptions(replica.feed(feed)), onInsert: queue, onUpdate: queue, onDelete: queue };
};
