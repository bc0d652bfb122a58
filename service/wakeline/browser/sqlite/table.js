/** The SQLite table of one feed, with a column for each property. */

import { parseExact, rounded, stringifyExact } from "../json.js";
import { quoted } from "./file.js";

/** @import { Layout } from "../reading/bookmark.js" */
/** @import { Change } from "../stores/copy.js" */
/** @import { Entry } from "../types/index.js" */
/** @import { SqliteFile } from "./file.js" */

/**
 * @typedef {object} Columns
 * @property {Record<string, string>} columns That of each property that the feed has ever had.
 * @property {Record<string, string>} texts That with the exact text of money, or of a long numeric.
 * @typedef {Omit<Layout, "history"> & Columns} TableLayout
 */

/** @typedef {{name: string, column: string, type: string, kind: string, decimals?: number}} Cell */

/** @type {Record<string, string>} */
const COLUMN_TYPES = {
  integer: "int",
  bigint: "int",
  boolean: "int",
  float: "real",
  decimal: "real",
  money: "real",
};
const EXACT_DIGITS = 15; // As many as SQLite's numbers keep.

/** @type {TableLayout} */
export const NO_LAYOUT = { properties: {}, key: [], columns: {}, texts: {} };

/** The service describes no feed that is read alone, so its entries are kept whole, in `data`. */
export const WHOLE_ENTRIES = { properties: { id: "text", VERSION: "integer", data: "entry" }, key: [] };

export class FeedTable {
  #file;
  #table;
  /** @type {Cell[]} */
  #cells;
  #selected;

  /**
   * @param {SqliteFile} file
   * @param {string} name
   * @param {TableLayout} layout
   */
  constructor(file, name, layout) {
    this.#file = file;
    this.#table = quoted(name);
    this.name = name;
    this.layout = layout;
    this.#cells = cellsOf(layout);
    this.#selected = this.#cells.map((cell, at) => `${selected(cell)} as c${at}`).join();
  }

  get exists() {
    return this.#cells.length > 0;
  }

  /**
   * Columns are added and never dropped, so that the application's indexes and views go on working.
   *
   * @param {Layout} described
   */
  reshaped(described) {
    const [file, table, before] = [this.#file, this.#table, this.layout];
    const info = file.run("select name, lower(type) as type from pragma_table_xinfo(?)", this.name);
    const found = new Map(info.map(({ name, type }) => [name, type]));
    const layout = withColumns(before, described, [...found.keys()]);
    const types = new Map(cellsOf(layout).map(({ column, type }) => [column, type]));
    if (!found.size) this.#create(types);
    for (const [column, type] of found.size ? types : []) {
      if (!found.has(column)) file.run(`alter table ${table} add column ${quoted(column)} ${type}`);
    }
    // A numeric has been widened, or a text has turned out to be money.
    const gained = withText(layout).filter((name) => !withText(before).includes(name));
    for (const name of found.size ? gained : []) {
      const [number, scale] = [quoted(layout.columns[name]), scaleOf(before, name)];
      const exact = scale === undefined ? number : `printf('%.${scale}f', ${number})`;
      const text = quoted(layout.texts[name]);
      file.run(`update ${table} set ${text} = iif(typeof(${number}) = 'real', ${exact}, ${number})`);
    }
    if ([...types].some(([column, type]) => (found.get(column) ?? type) !== type)) {
      this.#createAgain(new Map([...found, ...types]));
    }
    for (const { column } of this.#cells) {
      if (!types.has(column)) file.run(`update ${table} set ${quoted(column)} = null`);
    }
    const after = new FeedTable(file, this.name, layout);
    if (gained.length) after.apply(after.#asChanges()); // This derives each number from its text.
    return after;
  }

  /**
   * @param {Iterable<Change>} changes
   * @param {boolean} [isForced] Else the higher VERSION wins.
   */
  apply(changes, isForced = false) {
    if (!this.exists) return;
    const cells = this.#cells;
    const columns = cells.map(({ column }) => quoted(column));
    // Setting the key as well would rewrite its index entry. But the list may not be empty.
    const set = columns.filter((column) => columns.length === 1 || column !== '"id"');
    const version = !isForced && "VERSION" in this.layout.properties && quoted(this.layout.columns.VERSION);
    const rest =
      `on conflict (id) do update set ${set.map((column) => `${column} = excluded.${column}`)}` +
      (version ? ` where coalesce(excluded.${version} >= held.${version}, true)` : "");
    const upserts = this.#file.inserting(
      (tuples) => `insert into ${this.#table} as held (${columns}) values ${tuples} ${rest}`,
      cells.length,
    );
    for (const change of changes) {
      if ("removed" in change) {
        upserts.flush();
        this.#file.run(`delete from ${this.#table} where id = ?`, change.removed);
      } else upserts.add(cells.map((cell) => stored(change.entry, cell)));
    }
    upserts.flush();
  }

  /** Returns whether it had rows. */
  clear() {
    const had = this.exists && this.#file.value(`select 1 from ${this.#table} limit 1`);
    if (had) this.#file.run(`delete from ${this.#table}`);
    return Boolean(had);
  }

  /** @param {string} id */
  get(id) {
    const [row] = this.exists
      ? this.#file.run(`select ${this.#selected} from ${this.#table} where id = ?`, id)
      : [];
    const entry = row && this.#entryOf(row);
    return entry?.id === id ? entry : undefined; // SQLite also finds 7 for "07".
  }

  /** @type {(condition?: string, ...values: string[]) => Iterable<Entry>} */
  *entries(condition = "true", ...values) {
    if (!this.exists) return;
    for (const row of this.#file.pages(this.#selected, this.#table, condition, ...values))
      yield this.#entryOf(row);
  }

  /** @type {(property: string, text: string) => Iterable<Entry>} */
  mentioning(property, text) {
    const cell = this.#cells.find(({ name }) => name === property);
    if (!cell) return [];
    const column = `${this.#table}.${quoted(cell.column)}`;
    if (cell.kind !== "json" && cell.kind !== "array") return this.entries(`${column} = ?`, text);
    const within = `select 1 from json_tree(${column}) as tree where cast(tree.atom as text) = ?`;
    return this.entries(`exists (${within})`, text);
  }

  *#asChanges() {
    for (const entry of this.entries()) yield { entry };
  }

  /**
   * @param {Record<string, any>} row
   * @returns {Entry}
   */
  #entryOf(row) {
    /** @type {any} */
    const entry = {};
    for (const [at, { name, kind }] of this.#cells.entries()) {
      const value = row[`c${at}`];
      if (kind === "entry") return parseExact(value);
      if (value === null || name === "id") entry[name] = value;
      else if (kind === "json" || kind === "array") entry[name] = parseExact(value);
      else if (kind === "boolean" && typeof value === "number") entry[name] = value !== 0;
      else if (kind === "decimal" && typeof value === "number")
        entry[name] = value.toFixed(scaleOf(this.layout, name));
      else entry[name] = value;
    }
    return entry;
  }

  /** @param {Map<string, string>} types */
  #create(types) {
    // With `integer` in place of `int`, the key would be the rowid, which cannot hold a temporary id.
    const columns = [...types].map(([column, type]) => `${quoted(column)} ${type}`).join(", ");
    this.#file.run(`create table ${this.#table} (${columns}, primary key (id))`);
  }

  /**
   * SQLite cannot change a column's type. Views outlast their table; indexes and triggers do not.
   *
   * @param {Map<string, string>} types
   */
  #createAgain(types) {
    const [file, table] = [this.#file, this.#table];
    const attached = file.run(
      "select sql from sqlite_master where tbl_name = ? collate nocase and type in ('index', 'trigger') and sql is not null",
      this.name,
    );
    file.run(`create table _wakeline_retyped as select ${[...types.keys()].map(quoted)} from ${table}`);
    file.run(`drop table ${table}`);
    this.#create(types);
    file.run(`insert into ${table} select * from _wakeline_retyped`);
    file.run("drop table _wakeline_retyped");
    for (const { sql } of attached) file.run(sql);
  }
}

/**
 * @param {TableLayout} layout
 * @returns {Cell[]} An amount's exact text comes last, and so takes its number's place in an entry.
 */
function cellsOf(layout) {
  const { properties, columns, texts } = layout;
  const cells = Object.keys(properties).map((name) => {
    const decimals = decimalsOfMoney(layout, name);
    const given = decimals === undefined ? properties[name] : "money";
    const kind = name === "id" && given !== "integer" && given !== "bigint" ? "text" : given;
    return { name, column: columns[name], kind, type: COLUMN_TYPES[kind] ?? "text", decimals };
  });
  const exact = withText(layout).map((name) => ({ name, column: texts[name], kind: "text", type: "text" }));
  return [...cells, ...exact];
}

/** @type {(layout: TableLayout) => string[]} The present properties that have a column for their text. */
function withText(layout) {
  return Object.keys(layout.texts).filter(
    (name) => layout.properties[name] === "decimal" || decimalsOfMoney(layout, name) !== undefined,
  );
}

/**
 * SQLite ignores case: beside `version`, VERSION is `VERSION_`.
 *
 * @param {TableLayout} before
 * @param {Layout} described
 * @param {string[]} taken The table's columns.
 * @returns {TableLayout}
 */
function withColumns(before, { properties, key, ...more }, taken) {
  const { types, entity, nested } = more.types ? more : before; // A server of 0.2 says less.
  const [columns, texts] = [{ ...before.columns }, { ...before.texts }];
  const layout = { properties, key, columns, texts, types, entity, nested };
  const names = new Set(taken.map((name) => name.toLowerCase()));
  const unused = (/** @type {string} */ name) => {
    while (names.has(name.toLowerCase())) name += "_";
    names.add(name.toLowerCase());
    return name;
  };
  for (const name of ["id", ...Object.keys(properties)])
    if (!Object.hasOwn(columns, name)) columns[name] = unused(name);
  for (const [name, kind] of Object.entries(properties)) {
    if (name === "id" || Object.hasOwn(texts, name)) continue;
    const isLong = kind === "decimal" && scaleOf(layout, name) === undefined;
    if (isLong || decimalsOfMoney(layout, name) !== undefined) texts[name] = unused(`${columns[name]}_text`);
  }
  return layout;
}

/** @type {(layout: TableLayout, name: string) => number | undefined} Of a numeric that a float can give back. */
function scaleOf({ types }, name) {
  const [, precision, scale = 0] = Array.from(types?.[name]?.match(/\((\d+)(?:,(-?\d+))?\)/) ?? [], (n) =>
    Number(n ?? 0),
  );
  return scale >= 0 && scale <= precision && precision <= EXACT_DIGITS ? scale : undefined;
}

/** @type {(layout: TableLayout, name: string) => number | undefined} */
function decimalsOfMoney({ properties, types }, name) {
  const found = properties[name] === "other" && /^money\((\d+)\)$/.exec(types?.[name] ?? "");
  return found ? Number(found[1]) : undefined;
}

/** @type {(text: string, decimals: number) => number | string} In any locale's spelling, as `1.024,50 €`. */
function amountOfMoney(text, decimals) {
  const groups = text.match(/\d+/g);
  if (!groups) return text;
  const last = groups[groups.length - 1].length;
  const places = groups.length === 1 || (last === 3 && decimals < 3) ? 0 : last;
  return Number(`${/[-(]/.test(text) ? "-" : ""}${groups.join("")}e-${places}`);
}

/** @type {(cell: Cell) => string} As text where a driver would round a long integer, or lose an infinity. */
function selected({ name, column, kind }) {
  const value = quoted(column);
  if (name === "id" || kind === "bigint") return `cast(${value} as text)`;
  if (kind !== "float") return value;
  return `case ${value} when 9e999 then 'Infinity' when -9e999 then '-Infinity' else ${value} end`;
}

/**
 * A queued write's values are yet to be checked by the service, so any will do.
 *
 * @param {Entry} entry
 * @param {Cell} cell
 */
function stored(entry, { name, kind, decimals = 0 }) {
  const value = kind === "entry" ? entry : entry[name];
  if (value === null || value === undefined) return null;
  if (kind === "json" || kind === "array" || typeof value === "object") return stringifyExact(value);
  if ((kind === "float" || kind === "decimal") && (value === "Infinity" || value === "-Infinity")) {
    return value.replace("Infinity", "9e999"); // Some drivers pass on only what JSON can hold.
  }
  switch (kind) {
    case "decimal":
      // SQLite has no NaN, so that stays text, which sorts after all numbers as NaN does in Postgres.
      return value === "" || Number.isNaN(Number(value)) ? String(value) : Number(value);
    case "money":
      return amountOfMoney(String(value), decimals);
    case "integer":
    case "bigint":
    case "boolean":
    case "float":
      return typeof value === "boolean" ? Number(value) : rounded(value);
    default:
      return String(value);
  }
}
