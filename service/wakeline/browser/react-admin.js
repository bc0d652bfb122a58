/**
 * A data provider for react-admin, whose lists and references are live.
 *
 * Each list is a feed, and is brought up to date whenever react-admin asks for it. While a query is on screen
 * its feed is also followed, and a change makes react-admin ask again. A record that is opened alone is not
 * followed: its form has to keep the values that the user saw, since those are what an edit expects.
 */

import { Rejection } from "./errors.js";
import { isObject, isSame, parseExact, unrounded } from "./json.js";
import { isOperator, rsqlOf } from "./reading/criteria.js";
import { feedAt } from "./reading/source.js";

/** @import { Query, QueryClient } from "@tanstack/react-query" */
/** @import { Client, Entry, Feed, Properties } from "./types/index.js" */
/** @import * as declared from "./types/react-admin.js" */

/**
 * @typedef {{pagination?: {page: number, perPage: number}, sort?: {field: string, order: string}, filter?:
 *   any}} ListParams
 */

/**
 * @typedef {object} OpenFeed
 * @property {Feed} feed
 * @property {(readonly unknown[])[]} keys Of the queries that show it.
 * @property {number} readers
 * @property {AbortController} [following]
 */

/** As many as fit into a URL. */
const IDS_AT_ONCE = 100;

/**
 * @type {WeakMap<object, () => Promise<Blob>>} How to get the whole of what each answered list is a part of.
 */
const sheets = new WeakMap();

/** @type {typeof declared.liveDataProvider} */
export function liveDataProvider(client, queryClient, { paths = {}, totals = [] } = {}) {
  const pathOf = (/** @type {string} */ resource) => paths[resource] ?? `/${resource}/`;
  /** @type {(resource: string, id: string | number) => string} */
  const entityAt = (resource, id) =>
    `${pathOf(resource).split("?")[0].replace(/\/$/, "")}/${encodeURIComponent(id)}/`;

  /** @type {(resource: string, params: ListParams) => string} */
  function listAt(resource, { pagination, sort, filter }) {
    if (totals.includes(resource)) return feedAt(pathOf(resource), selectionOf(filter));
    const page = pagination && {
      top: pagination.perPage,
      offset: (pagination.page - 1) * pagination.perPage,
      count: true,
    };
    return feedAt(pathOf(resource), {
      ...selectionOf(filter),
      ...(page && { sort: sortOf(sort) }),
      ...page,
    });
  }

  /** @type {(resource: string, ids: (string | number)[]) => string[]} */
  function manyAt(resource, ids) {
    const sorted = [...new Set(ids.map(String))].sort();
    const starts = [...sorted.keys()].filter((at) => at % IDS_AT_ONCE === 0);
    return starts.map((at) => listAt(resource, { filter: { id: sorted.slice(at, at + IDS_AT_ONCE) } }));
  }

  const feeds = new LiveFeeds(client, queryClient, (queries) => {
    const [resource, method, params] = /** @type {[string, string, any]} */ (queries[0].queryKey);
    if (method === "getList") return [listAt(resource, params)];
    if (method === "getManyReference") return [listAt(resource, referring(params))];
    return manyAt(
      resource,
      queries.flatMap(({ queryKey }) => /** @type {any} */ (queryKey[2]).ids ?? []),
    );
  });

  /** @type {(resource: string, params: ListParams) => Promise<{data: any[], total: number}>} */
  async function getList(resource, params) {
    const { entries, total } = await feeds.read(listAt(resource, params));
    const isWhole = total === null;
    const data = isWhole ? pageOf(entries, params) : [...entries];
    const sort = totals.includes(resource) ? undefined : sortOf(params.sort);
    sheets.set(data, () => client.sheet(pathOf(resource), { ...selectionOf(params.filter), sort }));
    return { data, total: total ?? entries.length };
  }

  /** @param {object[]} calls They take effect together, or not at all. */
  async function batch(calls) {
    if (!calls.length) return [];
    const { results } = await client.call("POST", "/_wakeline/batch", { body: { calls } }).catch(forForm);
    return results.map((/** @type {{body?: Entry}} */ { body }) => body);
  }

  /**
   * A form has the long numbers of a `json` value rounded. The entity has the digits to expect and to keep.
   *
   * @param {string} path
   * @param {unknown[]} seen
   */
  async function exactAt(path, seen) {
    const mayBeRounded = (/** @type {unknown} */ value) =>
      typeof value === "number" ? `${value}`.length >= 15 : value && typeof value === "object";
    if (!seen.some(mayBeRounded)) return {};
    return client.call("GET", path, { parse: parseExact }).catch((error) => {
      // A list may be edited in place, with no route for a single entity.
      if (error instanceof Rejection && [403, 404, 405].includes(Number(error.status))) return {};
      throw error;
    });
  }

  return {
    getList,
    getManyReference: (resource, params) => getList(resource, referring(params)),
    async getMany(resource, { ids }) {
      const snapshots = await Promise.all(manyAt(resource, ids).map((path) => feeds.read(path)));
      const data = /** @type {any[]} */ (snapshots.flatMap(({ entries }) => entries));
      sheets.set(data, () => client.sheet(pathOf(resource), { criteria: { id: ids } }));
      return { data };
    },
    getOne: async (resource, { id }) => ({ data: await client.call("GET", entityAt(resource, id)) }),
    async create(resource, { data }) {
      const [path] = pathOf(resource).split("?");
      return { data: await client.call("POST", path, { body: data }).catch(forForm) };
    },
    async update(resource, { id, data, previousData = {} }) {
      // A form hands back the whole record. Sending only what it changed lets edits of other properties merge.
      const body = Object.fromEntries(
        Object.entries(data).filter(
          ([name, value]) => name !== "id" && value !== undefined && !isSame(value, previousData[name]),
        ),
      );
      const seen = Object.keys(body).filter((name) => name in previousData);
      const expect = Object.fromEntries(seen.map((name) => [name, previousData[name]]));
      const path = entityAt(resource, id);
      const exact = await exactAt(path, Object.values(expect));
      const call = { method: "PATCH", path, body: unrounded(body, exact), expect: unrounded(expect, exact) };
      const [stored] = await batch(Object.keys(body).length ? [call] : []);
      return { data: { ...previousData, ...data, id, ...stored } };
    },
    async updateMany(resource, { ids, data }) {
      await batch(ids.map((id) => ({ method: "PATCH", path: entityAt(resource, id), body: data })));
      return { data: ids };
    },
    async delete(resource, { id, previousData }) {
      return { data: (await client.call("DELETE", entityAt(resource, id))) ?? previousData ?? { id } };
    },
    async deleteMany(resource, { ids }) {
      await batch(ids.map((id) => ({ method: "DELETE", path: entityAt(resource, id) })));
      return { data: ids };
    },
  };
}

/** @type {typeof declared.exporter} */
export async function exporter(records, _fetchRelated, _dataProvider, resource = "export") {
  const sheet = sheets.get(records);
  if (!sheet) throw new TypeError("This exporter takes only the lists of liveDataProvider.");
  const href = URL.createObjectURL(await sheet());
  Object.assign(document.createElement("a"), { href, download: `${resource}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000); // A browser may read it long after the click.
}

/** The feeds behind the queries that are on screen. */
class LiveFeeds {
  #client;
  #queryClient;
  #pathsOf;
  /** @type {Map<string, OpenFeed>} By path. */
  #open = new Map();
  #isDue = false;

  /**
   * @param {Client} client
   * @param {QueryClient} queryClient
   * @param {(queries: Query[]) => string[]} pathsOf The feeds of one list, or of all references to one
   *   resource.
   */
  constructor(client, queryClient, pathsOf) {
    this.#client = client;
    this.#queryClient = queryClient;
    this.#pathsOf = pathsOf;
    queryClient.getQueryCache().subscribe(({ type }) => type.startsWith("observer") && this.#reviewSoon());
  }

  /** @param {string} path */
  async read(path) {
    const open = this.#at(path);
    open.readers += 1;
    try {
      await open.feed.sync();
      if (open.following?.signal.aborted) open.following = undefined; // It had failed, and works again.
      return open.feed.getSnapshot();
    } finally {
      open.readers -= 1;
      this.#reviewSoon();
    }
  }

  /** @param {string} path */
  #at(path) {
    const open = this.#open.get(path) ?? { feed: this.#client.feed(path), keys: [], readers: 0 };
    this.#open.set(path, open);
    return open;
  }

  #reviewSoon() {
    if (!this.#isDue) setTimeout(() => this.#review());
    this.#isDue = true;
  }

  /** Follows the feeds that are on screen, and lets go of the others. */
  #review() {
    this.#isDue = false;
    /** @type {Map<string, Query[]>} */
    const groups = new Map();
    for (const query of this.#queryClient.getQueryCache().findAll({ type: "active" })) {
      const [resource, method] = query.queryKey;
      if (!["getList", "getManyReference", "getMany"].includes(`${method}`) || !query.state.data) continue;
      const name = method === "getMany" ? `${resource}` : query.queryHash;
      groups.set(name, [...(groups.get(name) ?? []), query]);
    }
    for (const open of this.#open.values()) open.keys = [];
    for (const queries of groups.values()) {
      const { queryKey } = queries[0];
      const key = queryKey[1] === "getMany" ? queryKey.slice(0, 2) : queryKey;
      for (const path of this.#pathsOf(queries)) this.#at(path).keys.push(key);
    }
    for (const [path, open] of this.#open) {
      if (open.keys.length) open.following ??= this.#follow(open);
      else if (!open.readers) {
        open.following?.abort();
        this.#open.delete(path);
      }
    }
  }

  /** @param {OpenFeed} open */
  #follow(open) {
    const { feed } = open;
    const following = new AbortController();
    const askAgain = () => open.keys.forEach((queryKey) => this.#queryClient.invalidateQueries({ queryKey }));
    let shown = feed.getSnapshot();
    const unsubscribe = feed.subscribe(() => {
      const now = feed.getSnapshot();
      if (!now.complete || (now.entries === shown.entries && now.total === shown.total && shown.complete))
        return;
      shown = now;
      askAgain();
    });
    // Asking again puts the failure before the user, in place of figures that have silently stopped moving.
    feed
      .follow(following)
      .catch(() => (following.abort(), askAgain()))
      .finally(unsubscribe);
    return following;
  }
}

/** @type {(params: ListParams & {target: string, id: string | number}) => ListParams} */
function referring({ target, id, ...params }) {
  return { ...params, filter: { ...params.filter, [target]: id } };
}

/** @param {any} [filter] `q` is the search, as react-admin's own inputs call it. */
function selectionOf({ q, ...filter } = {}) {
  return { criteria: conditionsIn(filter).join(";"), search: q?.trim() };
}

/**
 * An input whose source is `customer.name` or `total.ge` gives a nested object.
 *
 * @param {Properties} filter
 * @param {string[]} [above]
 * @returns {string[]}
 */
function conditionsIn(filter, above = []) {
  return Object.entries(filter).flatMap(([name, value]) => {
    if (value === undefined || value === "") return [];
    const names = [...above, ...name.split(".")];
    if (isObject(value) && !(value instanceof Date)) return conditionsIn(value, names);
    const operator = names.length > 1 && isOperator(`${names.at(-1)}`) && names.pop();
    return rsqlOf({ [names.join(".")]: /** @type {any} */ (operator ? { [operator]: value } : value) }) || [];
  });
}

/** @param {ListParams["sort"]} sort */
function sortOf(sort) {
  return sort?.field && `${sort.field}${sort.order === "DESC" ? ":desc" : ""}`;
}

/**
 * @type {(entries: readonly Entry[], params: ListParams) => Entry[]} For totals, which come whole and in no
 *   order.
 */
function pageOf(entries, { pagination, sort }) {
  const { page = 1, perPage = entries.length } = pagination ?? {};
  const [field, sign] = [sort?.field ?? "id", sort?.order === "DESC" ? -1 : 1];
  const sorted = [...entries].sort((a, b) => sign * compare(a[field], b[field]) || compare(a.id, b.id));
  return sorted.slice((page - 1) * perPage, page * perPage);
}

/** @type {(a: any, b: any) => number} NULL is least, and a `numeric` is a number though it comes as text. */
function compare(a, b) {
  if (a === null || b === null) return Number(b === null) - Number(a === null);
  return Number.isNaN(a - b) ? String(a).localeCompare(String(b)) : a - b;
}

/**
 * Lets a form show a refusal under the input that it is about.
 *
 * @param {unknown} error
 * @returns {never}
 */
function forForm(error) {
  const property = error instanceof Rejection && error.details.property;
  throw property ? Object.assign(error, { body: { errors: { [`${property}`]: error.message } } }) : error;
}
