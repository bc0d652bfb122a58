"""Writing YAML that means the same to a 1.1 reader, such as PyYAML, and to a 1.2 one, such as js-yaml."""

import re
from typing import Any

import yaml

# Left bare, these read as numbers or booleans somewhere. A leading dash could begin a multipart
# delimiter, and an unescaped line break could put one inside the text.
_NEEDS_QUOTES = re.compile(
    r"-.*|[yYnN]|\+?0[box][0-9a-fA-F_]+|\+?[0-9._][0-9._:]*([eE][-+]?[0-9]+)?|.*[\r\n\x85\u2028\u2029].*",
    re.DOTALL,
)


class _Writer(yaml.CSafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(writer: _Writer, text: str) -> yaml.ScalarNode:
    style = '"' if _NEEDS_QUOTES.fullmatch(text) else None
    return writer.represent_scalar("tag:yaml.org,2002:str", text, style=style)


_Writer.add_representer(str, _represent_text)


def write_yaml(value: Any) -> bytes:
    """`value` holds only the types of JSON."""
    text = yaml.dump(value, Dumper=_Writer, allow_unicode=True, sort_keys=False, width=2**30)
    return text.removesuffix("\n...\n").removesuffix("\n").encode()
