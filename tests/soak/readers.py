"""Clients, on the real client library, each of which checks every reply that it stores."""

import asyncio
import json
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from tests.soak.bank import BRANCHES
from wakeline.client import Client, ConnectionLost, MemoryCopy, Rejection

# A seal is dated a moment before it commits, so it can be a little older than a request that missed it.
_SEALING_SECONDS = 1


@dataclass
class Subscription:
    path: str
    select: str
    criteria: str | None = None
    balanced: bool = False
    related: bool = False
    """Then an entry may come again, and differ, at the same VERSION."""
    top: int | None = None
    offset: int | None = None
    sort: str = "balance:desc"
    """Of a list."""
    search: str | None = None
    totals: bool = False
    opaque_ids: bool = False


_ACCOUNTS = "select id::text, branch, balance from accounts where branch <> 'vault'"
_OF_ANN = """
    select id::text, branch, balance, jsonb_build_object('region', region) as office
    from accounts join branches on name = branch join tellers using (branch) where login = 'ann'
"""
_BRANCHES = """
    select name as id, region, array(
        select jsonb_build_object('balance', balance) from accounts where branch = name order by accounts.id
    ) as accounts from branches
"""
_WEIGHTED = """
    select id::text, branch, balance, balance * (region + 1) as weighted,
        jsonb_build_object('richest', max(balance) over (partition by branch)) as office
    from accounts join branches on name = branch
"""
_SUMS = """
    select name as id, count(accounts.id) as held, max(balance) as richest,
        coalesce(sum(balance), 0) as balance
    from branches left join accounts on branch = name group by name
"""
_RICHEST = "order by balance desc, accounts.id desc limit 10"
_BY_REGION = """
    select region, count(*) as holders, sum(balance)::text as balance, max(balance * (region + 1)) as most
    from accounts join branches on name = branch where {} group by region
"""
_TOTALS = {"related": True, "totals": True, "opaque_ids": True}
COUPONS = Subscription(
    "/coupons", "select number, branch, balance from coupons", balanced=True, opaque_ids=True
)
RECEIPTS = Subscription("/receipts", "select id, writer from receipts")
SUBSCRIPTIONS = [
    Subscription("/accounts", _ACCOUNTS, balanced=True),
    *(Subscription(f"/accounts/{b}", f"{_ACCOUNTS} and branch = '{b}'", balanced=True) for b in BRANCHES),
    Subscription("/accounts", f"{_ACCOUNTS} and balance <> 0", "balance!=0", balanced=True),
    Subscription("/accounts", f"{_ACCOUNTS} and balance > 20", "balance>20"),
    Subscription("/accounts/of/ann", _OF_ANN, balanced=True, related=True),
    Subscription(
        "/accounts/of/ann", f"{_OF_ANN} and region <> 1", "office.region!=1", balanced=True, related=True
    ),
    Subscription("/accounts/of/ann", f"{_OF_ANN} {_RICHEST}", related=True, top=10),
    Subscription("/accounts", f"{_ACCOUNTS} {_RICHEST}", top=10),
    Subscription("/branches", _BRANCHES, balanced=True, related=True),
    Subscription("/branches/sums", _SUMS, balanced=True, related=True),
    Subscription("/accounts/weighted", _WEIGHTED, balanced=True, related=True),
    Subscription(
        "/accounts/weighted", f"select * from ({_WEIGHTED}) w where weighted > 0", "weighted>0", related=True
    ),
    Subscription("/receipts", f"{RECEIPTS.select} where writer = 'http0'", "writer==http0"),
    COUPONS,
    Subscription(
        "/accounts/weighted",
        f"{_WEIGHTED} where branch ~ 'th' and branch in (select branch from tellers)",
        search="ANN th",
        balanced=True,
        related=True,
    ),
    Subscription(
        "/accounts/weighted",
        f"{_WEIGHTED} order by weighted desc, accounts.id desc offset 15 limit 10",
        related=True,
        top=10,
        offset=15,
        sort="weighted:desc",
    ),
    Subscription(
        "/branches/sums",
        f"{_SUMS} order by held desc, name desc limit 2",
        related=True,
        top=2,
        sort="held:desc",
    ),
    Subscription("/accounts/by-region", _BY_REGION.format("true"), balanced=True, **_TOTALS),
    Subscription("/accounts/by-region", _BY_REGION.format("balance > 0"), "balance>0", **_TOTALS),
]


def _noting_the_time(send, url, download, *rest):
    download.asked_at = time.monotonic()
    return send(url, download, *rest)


class Reader(MemoryCopy):
    """A copy that reads its own feed."""

    def __init__(self, name, subscription, chance, url, credential, retention_seconds, tally, limit=None):
        super().__init__()
        self._name = f"{name} ({subscription.path} {subscription.criteria or ''})"
        self.subscription = subscription
        self.may_read_again = 0
        """How many 410s inside retention a migration or a deploy has made right."""
        self._chance = chance
        self._retention_seconds = retention_seconds
        self._tally = tally
        self._versions = {}
        self._current_at = None
        self.client = Client(url, credential=lambda _: credential)
        limits = (
            [1, 7, 25, 100, 500][not subscription.related :]
            if subscription.path != "/receipts"
            else [100, 500]
        )
        asked = {"sort": chance.choice(["id:asc", "id:desc"]), "limit": limit or chance.choice(limits)}
        if subscription.top:
            asked = {"sort": subscription.sort, "top": subscription.top, "offset": subscription.offset}
        elif subscription.totals:
            asked = {}
        self._feed = self.client.feed(
            subscription.path, copy=self, criteria=subscription.criteria, search=subscription.search, **asked
        )
        self._feed.subscribe(self._note_setback)
        self._feed._download = partial(_noting_the_time, self._feed._download)

    async def follow(self):
        await self._feed.follow()

    async def poll(self):
        while True:
            await self.catch_up()
            await asyncio.sleep(self._chance.uniform(0, 2))

    async def nap(self):
        """Like an app that is closed, at times for longer than retention."""
        while True:
            await self.catch_up()
            await asyncio.sleep(self._chance.uniform(0.3, 2) * self._retention_seconds)

    async def audit(self, acknowledged):
        """G2, for a reader of all receipts."""
        while True:
            due = list(acknowledged)
            await self.catch_up()
            late = [receipt for receipt in due if self.get(receipt) is None]
            self._tally.require(not late, f"G2: {self._name} caught up without {late[:5]}.")
            self._tally.count("checks that no acknowledged write is late")
            await asyncio.sleep(self._chance.uniform(0, 0.2))

    async def catch_up(self):
        while True:
            with suppress(ConnectionLost, Rejection):  # Each has been noted as a setback.
                return await self._feed.sync()
            await asyncio.sleep(0.1)

    async def compare(self, selected):
        """G1, G5"""
        await self.catch_up()
        rows = selected[self.subscription.select]
        unknown = ("VERSION", "id") if self.subscription.opaque_ids else ("VERSION",)
        held = [
            {name: value for name, value in e.items() if name not in unknown} for e in self._feed.entries()
        ]
        held, rows = ([json.dumps(each, sort_keys=True) for each in side] for side in (held, rows))
        difference = (Counter(held) - Counter(rows)) + (Counter(rows) - Counter(held))
        self._tally.require(not self.subscription.top or held == rows, f"G12: {self._name} is out of order.")
        self._tally.require(
            not difference, f"G1: {self._name} differs from its SELECT: {list(difference)[:5]}"
        )
        self._tally.count("copies equal to their SELECT", not difference)

    async def commit(self, download, moved, changes):
        base, changes = download.stored, list(changes)
        if not await super().commit(download, moved, changes):
            # Of two reads at once, the one that ends later may bring older rows, or a second 410.
            self._tally.count("replies dropped, since another was stored first")
            return False
        if moved.token is None:
            self._check_expiry()
        else:
            self._check_versions(changes)
            self._tally.count("replies stored")
            self._tally.count("parts stored", len(changes))
        caught_up = moved.synced_at != (base and base.synced_at)
        if caught_up or not (base and base.token):
            self._current_at = download.asked_at
        if caught_up and self.subscription.balanced:
            self._check_sums()
        return True

    def _check_expiry(self):
        """Every change that the token needs was sealed after `_current_at`."""
        age = time.monotonic() - self._current_at
        inside = age < self._retention_seconds - _SEALING_SECONDS
        if self.may_read_again:
            self._versions.clear()  # An id may have passed to another row.
        if inside and self.may_read_again:
            self.may_read_again -= 1
            self._tally.count("410s for another key or manifest")
            return
        self._tally.require(not inside, f"G9: {self._name} got 410 for a token of {age:.1f} seconds.")
        self._tally.count(f"410s {'inside' if inside else 'past'} retention")

    def _check_versions(self, changes):
        for id, version, entry in changes:
            if entry is not None:
                known, as_known = self._versions.get(id, (0, None))
                rises = version > known - self.subscription.related or entry == as_known
                self._tally.require(rises, f"G7: {self._name} got {as_known}, and then {entry}.")
                self._versions[id] = version, entry

    def _check_sums(self):
        sums = Counter()
        for entry in self._feed.entries():
            for account in entry.get("accounts", [entry]):
                sums[entry.get("branch", entry["id"])] += int(account["balance"])
        self._tally.require(not any(sums.values()), f"G3: {self._name} shows half a transaction: {sums}")
        self._tally.count("checks that no transaction is half there")

    def _note_setback(self):
        if (error := self._feed.error) and self._feed.status == "retrying":
            code = getattr(error, "code", "connection lost")
            self._tally.count(f"reads sent again: {code}")
            expected = code in ("connection lost", "UNAVAILABLE", "TOKEN_EXPIRED")
            self._tally.require(expected, f"{self._name} was answered with {error!r}.")
        elif error:
            # A `sync` gives up at its second 410. Whether each was right is checked as it is stored.
            expected = isinstance(error, ConnectionLost) or error.code in ("UNAVAILABLE", "TOKEN_EXPIRED")
            self._tally.require(expected, repr(error))
