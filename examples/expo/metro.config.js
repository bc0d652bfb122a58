const { getDefaultConfig } = require("expo/metro-config");

const config = getDefaultConfig(__dirname);
config.resolver.assetExts.push("db", "wasm"); // The catalogue that the app ships, and SQLite for the web.

module.exports = config;
