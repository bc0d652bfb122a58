"""Examples from the docs, so that tests run what readers copy."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def example(page, name):
    """The fenced block that follows `<!-- example: NAME -->`."""
    pattern = rf"<!-- example: {re.escape(name)} -->\n+```\w*\n(.*?)^```$"
    match = re.search(pattern, (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)
    assert match, f"{page} has no example named {name}"
    return match[1]
