"""The client's own tests, and the examples of its page, in Node."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.docs import example

PAGE = "docs/browser-client.md"
SUITES = sorted(path.name for path in Path(__file__).parent.glob("*.test.js"))

RENDERING = """
import { StrictMode, createElement } from "react";
import { create } from "react-test-renderer";
import { Client } from "./wakeline/index.js";
import { useFeed } from "./example.mjs";

const client = new Client(process.env.SHOP, { credential: () => process.env.CREDENTIAL });
const orders = client.feed("/store/orders/feed/", { sort: "CREATED:desc", limit: 5, stop: true });
const next = (wanted) => new Promise((resolve) => (onRender = (state) => wanted(state) && resolve(state)));
let onRender;
function Orders() {
  onRender(useFeed(orders));
  return null;
}

const live = next(({ status }) => status === "live");
const tree = create(createElement(StrictMode, null, createElement(Orders)));
console.log((await live).entries.length);
const arrived = next(({ entries }) => entries.some(({ customer }) => customer === "Hooked"));
await client.call("POST", "/store/orders/", { body: { customer: "Hooked", total: 1 } });
console.log((await arrived).entries.length);
tree.unmount(); // Node exits only if this ends the wait.
"""


@pytest.mark.parametrize("suite", SUITES)
def test_the_client_keeps_its_promises(node, suite):
    assert "# pass 0" not in node("--test-reporter=tap", suite)


@pytest.fixture
def run_in_project(node, demo, psql, tmp_path):
    """Runs one of `files` in a project that got the client as the page says."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    subprocess.run(example(PAGE, "install"), shell=True, cwd=tmp_path, env={"PATH": path}, check=True)

    def run(main, **files):
        for name, text in {"main": main, **files}.items():
            (tmp_path / f"{name}.mjs").write_text(text, encoding="utf-8")
        return node("main.mjs", cwd=tmp_path, SHOP=demo.url, CREDENTIAL=demo.credential)

    return run


def test_the_example_of_calls_does_what_the_page_says(run_in_project):
    assert run_in_project(example(PAGE, "calls")).split() == ["2026-01", "2026-02", "1", "STALE_VERSION"]


def test_react_renders_each_change_through_the_hook_on_the_page(packages, run_in_project, tmp_path):
    (tmp_path / "node_modules").symlink_to(packages)

    assert run_in_project(RENDERING, example=example(PAGE, "react")).split() == ["5", "6"]
