/** Hooks. Each follows what it is given while its component is mounted, and all share its one connection. */

import type { Entry, Feed, Replica, ReplicaSnapshot, Snapshot } from "./index.js";

export function useFeed<T extends Entry>(feed: Feed<T>): Snapshot<T>;

/** Renders again only when this entry changes. */
export function useEntry<T extends Entry>(feed: Feed<T>, id: string | number): T | undefined;

export function useReplica(replica: Replica<any, any>): ReplicaSnapshot;
