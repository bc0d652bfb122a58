/** The checks of a driver, on the one that DRIVER names. */

import assert from "node:assert/strict";
import test from "node:test";

import { Client } from "../../service/wakeline/browser/index.js";
import { SqliteCopy } from "../../service/wakeline/browser/sqlite.js";
import { CHECKS, deviceFor } from "./driver-checks.js";
import { fileOf, openDriver } from "./stores.js";

for (const [name, check] of Object.entries(CHECKS)) {
  const file = fileOf();
  test(name, () =>
    check(
      deviceFor({ Client, SqliteCopy }, () => openDriver(file)),
      assert.deepEqual,
    ),
  );
}
