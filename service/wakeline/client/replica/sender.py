"""Sending a replica's queued writes, one at a time and in order."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import msgspec

from wakeline.client.errors import AskAgain, ConnectionLost, is_from_proxy, status_behind
from wakeline.client.replica.batches import results_in
from wakeline.client.replica.outbox import Outbox
from wakeline.client.replica.overlays import refresh
from wakeline.client.replica.store import ReplicaStore
from wakeline.client.replica.writes import WriteEvent, event_of
from wakeline.client.transport import Transport
from wakeline.client.users import Credential
from wakeline.protocol import JSON, Rejection


class _Attempt(NamedTuple):
    user: str | None
    key: str
    batch: dict[str, Any]


class Sender:
    def __init__(self, transport: Transport, store: ReplicaStore) -> None:
        self._transport = transport
        self._store = store
        self.answered: set[str | None] = set()
        """The users for whom the service is known to be there, since it answered their last read.

        For any other, no write is sent for the first time. That would start the days after which it is
        uncertain, and the service may not have said yet what it calls the user.
        """

    async def send_all(self, advanced: Callable[[], None]) -> Rejection | None:
        """Returns what holds up the queue, if reading may go on meanwhile. With no answer, it raises."""
        sent = False
        try:
            while self._is_due():
                await self._send()
                sent = True
        except Rejection as error:
            if is_from_proxy(error) and (status_behind(error) or 0) >= 500:
                raise
            return error
        finally:
            if sent:
                await self._store.file.write(lambda: refresh(self._store.records))
                advanced()
        return None

    def _is_due(self) -> bool:
        with self._store.file.transaction():
            write = self._store.outbox().first_unsent()
        return write is not None and (write.state != "queued" or write.user in self.answered)

    async def _send(self) -> None:
        store, credential = self._store.file.write, await self._transport.sign_in.credential()
        if not (attempt := await store(partial(self._begin, credential))):
            return
        url, body = self._transport.url("/_wakeline/batch"), msgspec.json.encode(attempt.batch)
        headers = {"accept": JSON, "content-type": JSON, "idempotency-key": attempt.key}
        try:
            sending = self._transport.send("POST", url, headers, body, patient=False, credential=credential)
            async with sending as response:
                results = results_in(await response.read())
        except AskAgain:  # After a 401, the new credential is another user's.
            await store(partial(self._end, attempt, "not_run"))
            raise
        except (Rejection, ConnectionLost) as error:
            rejection = error if isinstance(error, Rejection) else None
            if rejection and attempt.batch.keys() & {"after", "seen"} and is_unknown_field(rejection):
                await store(partial(self._store.records.set_session, checks=False))
                await store(partial(self._end, attempt, "not_run"))
                return
            event = event_of(error)
            await store(partial(self._end, attempt, event, rejection))
            if event in ("not_run", "no_answer"):
                raise
            if event == "postponed":  # More may have been lost, which the next read finds out.
                self.answered.clear()
                return
        else:
            await store(partial(self._end, attempt, "acknowledged", results=results))
        self.answered.add(attempt.user)

    def _begin(self, credential: Credential) -> _Attempt | None:
        """`None` if the first write is handed back, or is no longer the one to send."""
        outbox = Outbox(self._store.records, self._store.show(self._store.user_for(credential.user)))
        write = outbox.first_unsent()
        if not write or (write.state == "queued" and write.user not in self.answered):
            return None
        batch = outbox.begin_attempt(write, with_credentials=credential.renewable or bool(credential.header))
        return _Attempt(write.user, write.key, batch) if batch else None

    def _end(
        self, attempt: _Attempt, event: WriteEvent, error: Rejection | None = None, results: Any = None
    ) -> None:
        """The write is its user's, even if another has signed in meanwhile."""
        outbox = Outbox(self._store.records, attempt.user)
        if not (write := self._store.records.write_of(attempt.user, attempt.key)):
            return
        if event == "acknowledged":
            outbox.acknowledge(write, results)
        else:
            outbox.apply(write, event, error)
        if event == "postponed" and error:
            self._store.lose(attempt.user, error.details.get("keys", ()))


def is_unknown_field(error: Rejection) -> bool:
    """How a server of 0.2, beside newer ones, answers a request that asks it to check earlier writes."""
    return status_behind(error) == 400 and not error.details and not is_from_proxy(error)
