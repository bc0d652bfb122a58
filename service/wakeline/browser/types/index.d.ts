/** The Wakeline client for browsers and Node. What is not declared here is not public. */

export interface Entry {
  id: string;
  VERSION?: number;
  [property: string]: any;
}

export interface Abortable {
  signal?: AbortSignal;
}

/** Gives the bearer credential, before every request. `renew` says that the last one was refused. */
export type CredentialSource = (reason: {
  renew: boolean;
}) => string | null | undefined | Promise<string | null | undefined>;

export interface ClientOptions {
  credential?: CredentialSource;
  /** Who is signed in on the device. Where it gives no name, that is the subject of the credential. */
  user?: UserName | (() => UserName | Promise<UserName>);
  /** In place of the global `fetch`. It need not be able to stream. */
  fetch?: (url: string, init: any) => Promise<any>;
}

export type UserName = string | number | null | undefined;

export class Client {
  /** In a browser, `url` may be relative to the page. */
  constructor(url: string | URL, options?: ClientOptions);

  /** A feed and its copy. Nothing is requested until it is read. */
  feed<T extends Entry = Entry>(path: string, options?: FeedOptions): Feed<T>;

  /** Several feeds, by their names and paths, with one copy, one connection and one outbox. */
  replica<Entries extends EntryByFeed<Entries> = Record<string, Entry>, Inputs = unknown>(
    copy: MemoryCopy,
    feeds: NoInfer<Record<keyof Entries, ReplicaFeed>>,
    options?: NoInfer<ReplicaOptions<Entries>>,
  ): Replica<Entries, Inputs>;

  /** Calls a route that answers one value. A call that fails is not sent again. */
  call(method: string, path: string, options?: CallOptions): Promise<any>;

  /** Yields the parts of a reply stream. It throws if that fails or is cut, and `break` closes it. */
  stream(method: string, path: string, options?: Abortable & { body?: unknown }): AsyncGenerator<any, void>;

  /** All that a feed selects at this instant, as CSV. */
  sheet(path: string, options?: Abortable & Pick<FeedOptions, "criteria" | "search" | "sort">): Promise<Blob>;

  /** Posts bytes to a route that takes a stream. */
  upload(path: string, body: BodyInit, options: Abortable & { type: string; accept?: string }): Promise<any>;
}

export interface CallOptions extends Abortable {
  body?: unknown;
  /** A write succeeds only if this is still the entity's VERSION. */
  version?: number;
  /** However often a write is sent with this key, it takes effect once. */
  idempotencyKey?: string;
  /** Reads a JSON reply in place of `JSON.parse`, which rounds long numbers. */
  parse?: (text: string) => unknown;
}

export type Comparable = string | number | bigint | boolean | Date | null;

export interface Comparisons {
  eq?: Comparable;
  ne?: Comparable;
  lt?: Comparable;
  le?: Comparable;
  gt?: Comparable;
  ge?: Comparable;
  in?: readonly Comparable[];
  out?: readonly Comparable[];
  contains?: Comparable;
}

/** RSQL, or what each property must be: a value, one of a list, or within comparisons. */
export type Criteria = string | Record<string, Comparable | readonly Comparable[] | Comparisons>;

export type FeedQuery = Omit<FeedOptions, "copy">;

export interface FeedOptions {
  /** A new `MemoryCopy` by default. */
  copy?: MemoryCopy;
  /** Where the route is open to them. */
  criteria?: Criteria;
  /** Words that must each be in one of the properties that the route searches. */
  search?: string;
  /** Such as `CREATED:desc`. */
  sort?: string;
  /** The most parts in one reply. */
  limit?: number;
  /** Read one window, and after it only changes. */
  stop?: boolean;
  /** Hold exactly the first so many entities in `sort`. */
  top?: number;
  /** With `top`, leave out so many entities before them. */
  offset?: number;
  /** With `top`, keep the collection's size in `total`. */
  count?: boolean;
}

/** A copy that lasts as long as the page or the process. */
export class MemoryCopy {}

/** A copy that outlives the page, and that any number of tabs may share. */
export class IndexedDbCopy extends MemoryCopy {
  /** `name` is the IndexedDB database to keep it in: one for each feed or replica. */
  constructor(name: string);
}

export interface Progress {
  status: "idle" | "syncing" | "live" | "retrying" | "failed";
  /** The cause, while retrying or failed. */
  error: Error | null;
  /** Whether the stored copy has been opened. Until then it reads as empty. */
  loaded: boolean;
  /** Whether the first read has ended. */
  complete: boolean;
  /** When the copy last caught up, in epoch milliseconds. */
  syncedAt: number | null;
  /** The size of the replies that were read in this tab. */
  downloadedBytes: number;
}

export interface Snapshot<T extends Entry = Entry> extends Progress {
  /** In the service's order with `top`, and else in no promised order. */
  entries: readonly T[];
  /** With `top`: whether the collection goes on after the entries. */
  more: boolean;
  /** With `top` and `count`: the collection's size. */
  total: number | null;
  /** With `top`: how many entities come before the entries. */
  offset: number;
  /** Why the feed last had to be read anew: the `cause` of that 410. */
  rereadCause: string | null;
}

/** What a listener has not been told yet. Both are empty where only the progress has changed. */
export interface Difference<T extends Entry = Entry> {
  changed: readonly T[];
  removed: readonly string[];
}

export interface Feed<T extends Entry = Entry> {
  /** Opens the stored copy for whoever is signed in now, with no request. */
  load(): Promise<void>;
  /** Reads until the copy has caught up. */
  sync(options?: Abortable): Promise<void>;
  /** Catches up, then applies each change. It outlasts any outage, and resolves when `signal` aborts. */
  follow(options?: Abortable): Promise<void>;
  /** Reads one window, and returns whether there may be another. */
  nextWindow(options?: Abortable): Promise<boolean>;
  /** Raises `top` by `count`, which defaults to the first `top`. Returns `more`. */
  loadMore(count?: number, options?: Abortable): Promise<boolean>;
  /** Makes the list the page that begins after `offset` entities. */
  turnTo(offset: number, options?: Abortable): Promise<void>;
  /** Erases the user's rows, and returns how many of their writes are unsent. `discard` erases those too. */
  signOut(options?: { discard?: boolean }): Promise<number>;
  /** The same object until that entry changes. */
  get: (id: string | number) => T | undefined;
  /** The same object until something changes, and so is its `entries`. */
  getSnapshot: () => Snapshot<T>;
  /** Calls `listener` whenever the snapshot changes, until the returned function is called. */
  subscribe: (listener: (difference: Difference<T>) => void) => () => void;
}

export type EntryByFeed<Entries> = Record<keyof Entries, Entry>;

/** A feed's path, with any query in it or beside it. */
export type ReplicaFeed = string | (FeedQuery & { path: string });

export interface ReplicaOptions<Entries = Record<string, Entry>> {
  /**
   * By feed, the path at which entities are created. They are updated and deleted at that path and their id.
   */
  writes?: Partial<Record<keyof Entries, string>>;
  /** The feeds that are the same for all users. They are stored once, and outlast `signOut`. */
  shared?: readonly (keyof Entries & string)[];
}

/** An entry of a replica's feed. */
export type Shown<
  Entries extends EntryByFeed<Entries>,
  Inputs,
  Name extends keyof Entries,
> = unknown extends Inputs
  ? MaybeQueued<Entries[Name]>
  : Name extends keyof Inputs
    ? MaybeQueued<Entries[Name]>
    : Entries[Name];

/**
 * An entity whose creation is queued has only the properties that it was given, so a relation may be missing.
 */
type MaybeQueued<T> = string extends keyof T
  ? T
  : { [Name in keyof T as IsRelation<T[Name]> extends true ? never : Name]: T[Name] } & {
      [Name in keyof T as IsRelation<T[Name]> extends true ? Name : never]?: T[Name];
    } & Pick<Entry, "id">;

type IsRelation<T> = 0 extends 1 & T ? false : [NonNullable<T>] extends [object] ? true : false;

export interface ReplicaSnapshot extends Progress {
  /** Whose rows and writes are shown. It is null for nobody, and while that is not known. */
  user: string | null;
  /** The outbox, oldest first. */
  writes: readonly QueuedWrite[];
}

/**
 * `Inputs` may name the feeds that are written, each with its body. By default all are, with their entries'
 * properties.
 */
export interface Replica<Entries extends EntryByFeed<Entries> = Record<string, Entry>, Inputs = unknown> {
  /** Opens the stored copy for whoever is signed in now, with no request. */
  load(): Promise<void>;
  /** Sends and reads until the copy has caught up and no write is on its way. */
  sync(options?: Abortable): Promise<void>;
  /** Goes on sending and reading. It outlasts any outage, and resolves when `signal` aborts. */
  follow(options?: Abortable): Promise<void>;
  /** One of its feeds, with the queued writes shown in it. To read that is to read the whole replica. */
  feed<Name extends keyof Entries & string>(name: Name): Feed<Shown<Entries, Inputs, Name>>;
  /**
   * Queues the calls that `build` makes, as one transaction. Returns its key, once it is stored and shown.
   */
  write(build: (write: Write<Entries, Inputs>) => void): Promise<string>;
  /** Takes a write out of the outbox. One that was sent may still take effect. */
  dismiss(key: string): Promise<void>;
  /** Queues a refused or uncertain write again, as `edit` returns its calls. It keeps its key. */
  retry(key: string, edit?: (calls: QueuedCall[]) => readonly QueuedCall[]): Promise<string>;
  /** Erases the user's rows, and returns how many of their writes are unsent. `discard` erases those too. */
  signOut(options?: { discard?: boolean }): Promise<number>;
  /** Runs one statement of SQL over a `SqliteCopy`, with the queued writes in its tables. */
  query<Row = Record<string, any>>(sql: string, values?: readonly SqlValue[]): Promise<Row[]>;
  /** A query that runs again whenever a table that it reads has changed. */
  watch<Row = Record<string, any>>(sql: string, values?: readonly SqlValue[]): Watch<Row>;
  getSnapshot: () => ReplicaSnapshot;
  subscribe: (
    listener: (differences: { [Name in keyof Entries]: Difference<Shown<Entries, Inputs, Name>> }) => void,
  ) => () => void;
}

export type SqlValue = string | number | bigint | boolean | Uint8Array | null;

export interface WatchSnapshot<Row = Record<string, any>> {
  rows: readonly Row[];
  /** Whether the file has been opened. Until then there are no rows. */
  loaded: boolean;
  /** What is wrong with the statement, or with the file. */
  error: Error | null;
}

export interface Watch<Row = Record<string, any>> {
  /** The same object until the rows are different. */
  getSnapshot: () => WatchSnapshot<Row>;
  /** Calls `listener` whenever they are, until the returned function is called. */
  subscribe: (listener: (snapshot: WatchSnapshot<Row>) => void) => () => void;
}

/** A key that stands for a new entity fits any property, so values are not typed. */
export type Properties = Record<string, unknown>;

/** The properties of an entry, by their names alone. */
export type PropertiesOf<T> = string extends keyof T ? Properties : { [Name in keyof T]?: unknown };

export interface Write<Entries = Record<string, Entry>, Inputs = unknown> {
  /** Returns the new entity's key, or a temporary id that later calls and writes can use. */
  create<Name extends keyof Entries & string>(
    feed: Name,
    body: PropertiesOf<Name extends keyof Inputs ? Inputs[Name] : Entries[Name]>,
    options?: { show?: PropertiesOf<Entries[Name]>; path?: string },
  ): string | number;
  /** By default it expects the properties that it changes to have the values that are shown. */
  update<Name extends keyof Entries & string>(
    feed: Name,
    id: string | number,
    body: PropertiesOf<Name extends keyof Inputs ? Inputs[Name] : Entries[Name]>,
    options?: ChangeOptions,
  ): void;
  delete(feed: keyof Entries & string, id: string | number, options?: ChangeOptions): void;
  /** Any other call that a batch takes. It shows in no feed until it has been applied. */
  call(method: string, path: string, body?: Properties): void;
}

export interface ChangeOptions {
  /** The values that the entity must still have. */
  expect?: Properties;
  /** In place of the replica's `writes[feed]`. */
  path?: string;
}

export interface QueuedCall {
  method: string;
  path: string;
  body?: Properties;
  /** With `id`, the entity that it creates, updates or deletes. */
  feed?: string;
  id?: string;
  expect?: Properties;
  show?: Properties;
}

export interface QueuedWrite {
  key: string;
  /** One that is `applied` leaves by itself. The last two stay until they are dismissed. */
  state: "queued" | "applied" | "refused" | "uncertain";
  calls: readonly QueuedCall[];
  /** Why it is refused or uncertain. */
  error: Rejection | null;
  /** In epoch milliseconds. */
  queuedAt: number;
}

/** The service refused a request, or reported a failure in the middle of a stream. */
export class Rejection extends Error {
  constructor(
    code: string,
    message: string,
    more?: { details?: Record<string, unknown>; status?: number; retryAfterMs?: number },
  );
  /** Stable, in upper case. `HTTP_502` and the like come from a proxy. */
  code: string;
  details: Record<string, unknown>;
  /** Absent for a failure in the middle of a stream. */
  status: number | undefined;
  retryAfterMs: number;
}

/** The service was not reached, or its reply was cut. A write may or may not have happened. */
export class ConnectionLost extends Error {}
