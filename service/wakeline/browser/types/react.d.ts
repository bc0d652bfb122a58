/** Hooks. Each follows what it is given while its component is mounted, and all share its one connection. */

import type { Entry, Feed, Replica, ReplicaSnapshot, Snapshot, SqlValue, WatchSnapshot } from "./index.js";

export function useFeed<T extends Entry>(feed: Feed<T>): Snapshot<T>;

/** Renders again only when this entry changes. */
export function useEntry<T extends Entry>(feed: Feed<T>, id: string | number): T | undefined;

/** For a replica in a `SqliteCopy`. Renders again only when the rows are different. */
export function useQuery<Row = Record<string, any>>(
  replica: Replica<any, any>,
  sql: string,
  values?: readonly SqlValue[],
): WatchSnapshot<Row>;

export function useReplica(replica: Replica<any, any>): ReplicaSnapshot;
