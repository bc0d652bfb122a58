/** The checks of a driver, on expo-sqlite. Metro bundles this with the Expo app. */

import { openDatabaseAsync, openDatabaseSync } from "expo-sqlite";
import { Client } from "wakeline";
import { SqliteCopy, expoSqlite } from "wakeline/sqlite";

import { CHECKS, deviceFor } from "./driver-checks.js";

const FILE = "checked.db";

const sorted = (_, value) =>
  value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;

function same(...both) {
  const [actual, expected] = both.map((value) => JSON.stringify(value, sorted));
  if (actual !== expected) throw new Error(`${actual} is not ${expected}`);
}

export const names = Object.keys(CHECKS);

/** Needs a page with empty storage. */
export async function check(name) {
  await openDatabaseAsync(FILE); // On the web, the first connection must be opened with `await`.
  const connect = () => expoSqlite(openDatabaseSync(FILE, { useNewConnection: true }));
  await CHECKS[name](deviceFor({ Client, SqliteCopy }, connect), same);
}
