import pytest

from tests.soak.run import Plan, soak


@pytest.mark.timeout(800)
async def test_every_promise_holds_through_one_fault_of_each_kind():
    """G1 to G3, G7, G9. `make soak` is the same at full length."""
    tally = await soak(
        Plan(seed=1, seconds=1, clients=30, servers=1, retention_seconds=4, seconds_between_faults=1.2)
    )

    assert tally.violations == []
    assert tally.counts["copies equal to their SELECT"] >= 30
    for happened in (
        "acknowledged writes that are there",
        "queued writes applied once",
        "changes pruned",
        "administration: keys changed",
        "manifests rolled back",
        "410s for another key or manifest",
        "faults: client connections cut",
    ):
        assert tally.counts[happened], happened
