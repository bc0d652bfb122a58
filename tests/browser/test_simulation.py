import pytest

from tests.browser import simulation


@pytest.mark.usefixtures("node")
@pytest.mark.parametrize(("seed", "driver"), [(1, ""), (2, ""), (1, "better-sqlite3")], indirect=["driver"])
async def test_each_write_is_applied_once_or_handed_back_whatever_is_cut_or_killed(
    sql, track, serve, seed, driver
):
    """G12, G14, G15"""
    await sql.execute(simulation.TABLES)
    for table in simulation.TRACKED:
        await track(table)
    server = await serve(f"    components:{simulation.COMPONENTS}")
    counts, violations = await simulation.finish(
        await simulation.start(server.url, seed, WRITES="60", DRIVER=driver), sql
    )

    assert not violations
    faults = {
        "kills",
        "requests cut",
        "replies lost",
        "replies cut",
        "tokens spoilt",
        "writes of a second user",
    }
    assert faults | {"writes applied", "writes handed back: CONSTRAINT_VIOLATION"} <= set(counts)
