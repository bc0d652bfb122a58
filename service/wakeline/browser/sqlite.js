/** A copy in a SQLite file, for Node and React Native. */

export { SqliteCopy } from "./sqlite/copy.js";
export { betterSqlite, expoSqlite, nodeSqlite, opSqlite } from "./sqlite/drivers.js";
