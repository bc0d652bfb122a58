from tests.support.docs import example
from wakeline.protocol import REJECTIONS, status_of


def test_the_page_lists_every_code_with_its_status():
    listed = {
        tuple(line.split()[:2]) for line in example("docs/reference/protocol.md", "errors").splitlines()
    }
    assert listed == {(str(status_of(kind("text"))), code) for code, kind in REJECTIONS.items()}


async def test_the_pages_criteria_select(orders, sql, copy_of):
    await sql.execute(
        """
        insert into orders values (1, 'bob', 'shipped', 100, '2025-01-01'),
            (2, 'Ann O''Neil', 'cancelled', 100, '2025-01-01'), (3, 'bob', null, null, '2026-06-01')
        """
    )
    for id, criteria in enumerate(example("docs/reference/protocol.md", "criteria").splitlines(), 1):
        parts = await copy_of(created="placed_at").poll(criteria=criteria)
        assert [part["entry"]["id"] for part in parts] == [str(id)]
