/** Options for `createCollection` of TanStack DB. The collection follows its feed while it is in use. */

import type { CollectionConfig } from "@tanstack/db";
import type { Entry, EntryByFeed, Feed, Replica, Shown } from "./index.js";

export type CollectionOptions<T extends Entry> = CollectionConfig<T, string> & { schema?: never };

/** For a collection that is only read. */
export function feedCollectionOptions<T extends Entry>(feed: Feed<T>): CollectionOptions<T>;

/** Its `insert`, `update` and `delete` go into the replica's outbox. */
export function replicaCollectionOptions<
  Entries extends EntryByFeed<Entries>,
  Name extends keyof Entries & string,
  Inputs = unknown,
>(replica: Replica<Entries, Inputs>, feed: Name): CollectionOptions<Shown<Entries, Inputs, Name>>;
