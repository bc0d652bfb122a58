from pathlib import Path

from tests.compatibility.surface import surface

RELEASED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def test_nothing_that_was_released_has_gone_or_changed():
    assert sorted(RELEASED - set(surface())) == []


def test_whatever_is_public_is_on_the_list():
    """Add these lines to surface.txt if they are meant to stay for good."""
    assert sorted(set(surface()) - RELEASED) == []
