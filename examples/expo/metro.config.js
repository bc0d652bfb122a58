const { existsSync } = require("node:fs");
const { DatabaseSync } = require("node:sqlite");
const { getDefaultConfig } = require("expo/metro-config");

// The catalogue must be one file, with no write-ahead log beside it. SQLite for the web cannot open any other.
const catalogue = `${__dirname}/catalogue.db`;
if (existsSync(catalogue)) {
  const database = new DatabaseSync(catalogue);
  database.exec("pragma journal_mode = delete");
  database.close();
}

const config = getDefaultConfig(__dirname);
config.resolver.assetExts.push("wasm"); // SQLite for the web.

module.exports = config;
