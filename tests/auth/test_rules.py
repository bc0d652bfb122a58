import pytest

from wakeline.auth import Access, Identity, Rules

ANN = Identity("ann", ("store",), {"org": "acme", "teams": ["red", 7], "deep": {"unit": "x"}, "flag": True})


@pytest.mark.parametrize(
    ("levels", "value", "admitted"),
    [
        ([], "", False),
        ([Rules(anonymous=False)], "", False),
        ([Rules(anonymous=True)], "", True),
        ([Rules(anyone=True)], "", True),
        ([Rules(role="store")], "", True),
        ([Rules(role="store:orders")], "", True),
        ([Rules(role="storekeeper")], "", False),
        ([Rules(role=["admin", "store"])], "", True),
        ([Rules(id="v")], "ann", True),
        ([Rules(id="v")], "bob", False),
        ([Rules(claim={"org": "v"})], "acme", True),
        ([Rules(claim={"org": "v"})], "acm", False),
        ([Rules(claim={"teams": "v"})], "7", True),
        ([Rules(claim={"deep.unit": "v"})], "x", True),
        ([Rules(claim={"absent": "v"})], "None", False),
        ([Rules(claim={"flag": "v"})], "True", False),
        ([Rules(role="store", id="v")], "bob", False),
        ([Rules(role="admin"), Rules(anonymous=True)], "", False),
        ([Rules(anonymous=True), Rules(role="admin")], "", False),
        ([Rules(role="store"), Rules()], "", True),
        ([Rules(any_of=[Rules(role="admin"), Rules(id="v")])], "ann", True),
        ([Rules(any_of=[Rules(role="admin"), Rules(id="v")])], "bob", False),
        ([Rules(role="admin", any_of=[Rules(id="v")])], "ann", False),
    ],
)
def test_every_rule_on_the_way_must_hold(levels, value, admitted):
    assert Access(*levels).admits(ANN, {"v": value}) is admitted


def test_only_anonymous_admits_a_caller_without_a_credential():
    assert Access(Rules(anonymous=True)).anonymous
    assert Access(Rules(any_of=[Rules(id="v"), Rules(anonymous=True)])).anonymous
    assert not Access(Rules(anyone=True)).anonymous
    assert not Access(Rules(anonymous=True), Rules(role="staff")).anonymous
    assert not Access().anonymous
