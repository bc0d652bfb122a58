/** React hooks. */

import { useEffect, useMemo, useSyncExternalStore } from "react";

/** @import { Feed } from "./types/index.js" */
/** @import * as declared from "./types/react.js" */

/** @type {typeof declared.useFeed} */
export const useFeed = (feed) => useFollowed(feed, feed.getSnapshot);

/** @type {typeof declared.useEntry} */
export const useEntry = (feed, id) => useFollowed(feed, () => feed.get(id));

/** @type {typeof declared.useReplica} */
export const useReplica = (replica) => useFollowed(replica, replica.getSnapshot);

/** @type {typeof declared.useQuery} */
export function useQuery(replica, sql, values = []) {
  // A component makes its list of values anew each time that it renders.
  const key = JSON.stringify(values.map((value) => [typeof value, String(value)]));
  const { subscribe, getSnapshot } = useMemo(() => replica.watch(sql, values), [replica, sql, key]);
  useFollowing(replica);
  return useSyncExternalStore(subscribe, /** @type {() => any} */ (getSnapshot), getSnapshot);
}

/**
 * @template T
 * @param {{follow: Feed["follow"], subscribe: (listener: () => void) => () => void}} followed
 * @param {() => T} read
 */
function useFollowed(followed, read) {
  useFollowing(followed);
  return useSyncExternalStore(followed.subscribe, read, read);
}

/** @param {{follow: Feed["follow"]}} followed */
function useFollowing(followed) {
  useEffect(() => {
    const mounted = new AbortController();
    followed.follow({ signal: mounted.signal }).catch(() => {}); // The snapshot has the error.
    return () => mounted.abort();
  }, [followed]);
}
