"""G17, where the service reads the caller from a claim that no client knows by its name."""

import time
from uuid import uuid4

import jwt
import pytest

from tests.browser.conftest import native_packages, packages  # noqa: F401
from tests.browser.in_a_file import run_on, shown_by
from tests.support.server import SECRET
from wakeline.client import Client

PATHS = {"orders": "/orders/"}


@pytest.fixture(params=["python", "js"])
def launch(request, deployment, tmp_path):
    """Each launch has a new credential. It gives the tags of the orders on show, and the number of writes."""
    file = tmp_path / "device.db"

    async def in_python(credential, tag, sync):
        async with Client(deployment.url, credential=lambda renew: credential) as client:
            with client.replica(file, PATHS, writes=PATHS) as replica:
                if tag:
                    with replica.write() as write:
                        write.create("orders", {"tag": tag})
                if sync:
                    await replica.sync()
                return shown_by(replica, PATHS)

    async def in_javascript(credential, tag, sync):
        act = f"await replica.write((write) => write.create('orders', {{ tag: '{tag}' }}));" if tag else ""
        return await run_on(
            file, deployment.url, credential, PATHS, PATHS, act + "await replica.sync()" * sync
        )

    async def launch(person, tag=None, *, sync=False):
        claims = {"shop": 1, "roles": ["staff"], "jti": str(uuid4()), "exp": time.time() + 3600} | person
        run = in_python if request.param == "python" else in_javascript
        shown = await run(jwt.encode(claims, SECRET), tag, sync)
        return sorted(order["tag"] for order in shown["entries"]["orders"].values()), len(shown["writes"])

    if request.param == "js":
        request.getfixturevalue("native_packages")
    return launch


@pytest.mark.parametrize(
    ("claim", "ann", "bob"),
    [("badge", {"badge": 1}, {"badge": 2}), ("staff.no", {"staff": {"no": 1}}, {"staff": {"no": 2}})],
)
async def test_a_write_reaches_its_user_though_the_service_never_saw_its_credential(
    deployment, launch, claim, ann, bob
):
    deployment.settings = {"jwt_subject_claim": claim}
    await deployment.start()
    for person, tag in ((ann, "a"), (bob, "b")):
        _, writes = await launch(person, tag)
        assert writes == 1

    assert await launch(ann, sync=True) == (["a"], 0)
    assert await launch(bob) == (["b"], 1)
    assert await launch(ann, "c") == (["a", "c"], 1)
    assert await launch(bob, sync=True) == (["b"], 0)
    assert await launch(ann, sync=True) == (["a", "c"], 0)
    assert await deployment.rows("select tag, author from orders order by 1") == [
        ("a", "1"),
        ("b", "2"),
        ("c", "1"),
    ]
