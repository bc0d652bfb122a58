"""The client's own tests, and the examples of its page, in Node."""

import shutil
from pathlib import Path

import pytest

from tests.browser.project import PAGE
from tests.support.docs import example

HERE = Path(__file__).parent
SUITES = sorted(path.name for path in HERE.glob("*.test.js"))


@pytest.mark.usefixtures("packages")
@pytest.mark.parametrize("suite", SUITES)
def test_the_client_keeps_its_promises(node, suite):
    assert "# pass 0" not in node("--test-reporter=tap", suite)


@pytest.fixture
def run_in_project(node, demo, psql, project):
    def run(main, **files):
        for name, text in {"main": main, **files}.items():
            (project / f"{name}.mjs").write_text(text, encoding="utf-8")
        return node("main.mjs", cwd=project, SHOP=demo.url, CREDENTIAL=demo.credential).splitlines()

    return run


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("calls", ["2026-01", "2026-02", "1", "STALE_VERSION"]),
        ("criteria", ["1"]),
        ("retry", ["STALE_VALUE", "shipped"]),
        ("list", ["40 true true"]),
        ("replica", ["Quay Café", "queued", "0"]),
    ],
)
def test_an_example_does_what_the_page_says(run_in_project, name, printed):
    assert run_in_project(example(PAGE, name)) == printed


@pytest.mark.parametrize("library", ["react", "tanstack"])
def test_a_library_shows_each_change_and_each_queued_write(run_in_project, library):
    main = (HERE / f"with-{library}.js").read_text()
    assert run_in_project(main, example=example(PAGE, library)) == ["done"]


def test_a_copy_of_the_folder_is_imported_with_nothing_installed(node, tmp_path):
    shutil.copytree(HERE.parents[1] / "service/wakeline/browser", tmp_path / "wakeline")
    names = node(
        "-e", "import('./wakeline/index.js').then((all) => console.log(...Object.keys(all)))", cwd=tmp_path
    )
    assert names.split() == ["Client", "ConnectionLost", "IndexedDbCopy", "MemoryCopy", "Rejection"]
