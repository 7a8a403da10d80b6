"""Messages between ranks. This is the only file that uses MPI.

The collectives are written over `exchange`. MPI's own reductions have no float16, drop NaN from a maximum,
and need not give every rank the same bits, which ranks that branch on a result must have.
"""

from __future__ import annotations

import functools
import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from msnb.backends.ranks.errors import Abandoned, RankError
from msnb.core.data import Array
from msnb.ir.mesh import Group
from msnb.primitives.collectives import COMBINE

INSTALL = 'Install msnb with its `mpi` extra: `pip install ".[mpi]"` in its folder.'

EAGER_SECONDS, LONGEST_NAP = 0.02, 0.001
"""MPI waits by spinning, which starves the rank that is waited for when there are more ranks than cores.
So a rank gives way at each turn, and after a while sleeps a little."""

_PIECE, _END, _GONE, _QUESTION, _ANSWER = "piece", "end", "gone", "question", "answer"
_LETTER = "letter"


class Transport:
    """One rank's line to the others. Messages from one rank to another arrive in the order of sending."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
            from mpi4py.util import pkl5
        except ImportError as error:
            raise RankError(f"real ranks need mpi4py and an MPI library. {INSTALL}") from error
        self._world = pkl5.Intracomm(MPI.COMM_WORLD.Dup())  # apart from any messages of the user's own
        self.rank: int = self._world.Get_rank()
        self.size: int = self._world.Get_size()
        self.hosts: list[str] = self._world.allgather(MPI.Get_processor_name())
        self.answer: Callable[[Any], Any] = lambda question: None
        self._inbox: defaultdict[int, deque[tuple[str, str, Any]]] = defaultdict(deque)
        self._answers: dict[int, Any] = {}
        self._sending: list[Any] = []
        # Letters between two ranks are numbered, for each topic, as they arrive and as they are asked for.
        self._letters: dict[tuple[int, str, int], Any] = {}
        self._arrived, self._expected = Counter[tuple[int, str]](), Counter[tuple[int, str]]()

    def exchange(self, group: Sequence[int], pieces: Sequence[Any], doing: str = "") -> list[Any]:
        """Send `pieces[i]` to the rank `group[i]`, and return what each of them sent here.

        `doing` says what this is for. Ranks that do different things get an error, and not each other's data.
        """
        others = [rank for rank in group if rank != self.rank]
        for rank, piece in zip(group, pieces, strict=True):
            if rank != self.rank:
                self._send(rank, _PIECE, piece, doing)
        self._wait_until(lambda: all(self._inbox[rank] for rank in others))
        for rank in others:
            if self._inbox[rank][0][0] == _END:
                raise Abandoned
            self._require_present(rank, doing)
        received = {rank: self._inbox[rank].popleft() for rank in others}
        for rank, (_, theirs, _) in received.items():
            if theirs != doing:
                raise RankError(
                    f"rank {self.rank} is at {doing}, but rank {rank} is at {theirs}. "
                    "Every rank of a group must make the same calls in the same order."
                )
        return [received[rank][2] if rank in received else piece for rank, piece in zip(group, pieces)]

    def all_to_all(self, parts: Sequence[Array], group: Group, doing: str = "an AllToAll") -> list[Array]:
        return self.exchange(group, parts, doing)

    def all_gather(self, x: Array, group: Group, doing: str = "an AllGather") -> list[Array]:
        return self.exchange(group, [x] * len(group), doing)

    def reduce_scatter(
        self, parts: Sequence[Array], group: Group, reduce: str, doing: str = "a ReduceScatter"
    ) -> Array:
        return np.asarray(functools.reduce(COMBINE[reduce], self.exchange(group, parts, doing)))

    def all_reduce(self, x: Array, group: Group, reduce: str, doing: str = "an AllReduce") -> Array:
        """Each rank combines one part, so what it sends does not grow with the size of the group."""
        part = self.reduce_scatter(np.array_split(x.ravel(), len(group)), group, reduce, doing)
        return np.concatenate(self.all_gather(part, group, doing)).reshape(x.shape)

    def post(self, rank: int, topic: str, content: Any) -> None:
        """Send a letter to one rank, which need not be expecting it yet."""
        self._send(rank, _LETTER, content, topic)
        self._wait_until(lambda: True)

    def expect(self, rank: int, topic: str) -> Callable[[], Any]:
        """Gives a function that waits for that rank's next letter on the topic, and gives it."""
        self._expected[rank, topic] += 1
        key = rank, topic, self._expected[rank, topic]

        def collect() -> Any:
            # Whatever else that rank has sent, it now waits for this one, or has ended. No letter can follow.
            self._wait_until(lambda: key in self._letters or bool(self._inbox[rank]))
            if key not in self._letters:
                self._require_present(rank, topic)
                theirs = self._inbox[rank][0][1] or "the end of a sharded call"
                raise RankError(f"rank {self.rank} waits for {topic}, but rank {rank} is at {theirs}")
            return self._letters.pop(key)

        return collect

    def tell_all(self, news: Any, doing: str) -> list[Any]:
        """Every rank's news, by rank."""
        return self.exchange(range(self.size), [news] * self.size, doing)

    def finish(self, outcome: Any) -> list[Any]:
        """End a run, and return every rank's outcome. After an error, this is what frees those that wait."""
        others = self._tell_others(_END, outcome)
        self._wait_until(lambda: all(self._has_ended(rank) for rank in others))
        for rank in others:
            self._require_present(rank, "the end of a sharded call")
        return [outcome if rank == self.rank else self._inbox[rank].popleft()[2] for rank in range(self.size)]

    def ask(self, questions: Sequence[Any]) -> list[Any]:
        """Each rank's answer to its question. They need not ask too: a rank answers whenever it waits."""
        self._answers = {self.rank: self.answer(questions[self.rank])}
        for rank, question in enumerate(questions):
            if rank != self.rank:
                self._send(rank, _QUESTION, question)
        self._wait_until(lambda: len(self._answers) == self.size)
        return [self._answers.pop(rank) for rank in range(self.size)]

    def leave(self) -> None:
        """Tell the others that nothing more will come, and answer their questions until they leave too."""
        others = self._tell_others(_GONE, None)
        self._wait_until(
            lambda: all(self._inbox[rank] and self._inbox[rank][-1][0] == _GONE for rank in others)
        )

    def _tell_others(self, kind: str, content: Any) -> list[int]:
        others = [rank for rank in range(self.size) if rank != self.rank]
        for rank in others:
            self._send(rank, kind, content)
        return others

    def _has_ended(self, rank: int) -> bool:
        inbox = self._inbox[rank]
        while inbox and inbox[0][0] == _PIECE:  # for a collective that this rank never reached
            inbox.popleft()
        return bool(inbox)

    def _require_present(self, rank: int, doing: str) -> None:
        if self._inbox[rank][0][0] == _GONE:
            raise RankError(f"rank {self.rank} waits at {doing} for rank {rank}, whose script has ended")

    def _send(self, rank: int, kind: str, content: Any, doing: str = "") -> None:
        self._sending.append(self._world.isend((kind, doing, content), rank))

    def _wait_until(self, has_arrived: Callable[[], bool]) -> None:
        """Also until all is sent: a large message moves only while its sender is inside MPI."""
        since = time.monotonic()
        while True:
            if self._receive():
                since = time.monotonic()
            self._sending = [request for request in self._sending if not request.test()[0]]
            if not self._sending and has_arrived():
                return
            if (waited := time.monotonic() - since) < EAGER_SECONDS:
                os.sched_yield()
            else:
                time.sleep(min(waited / 200, LONGEST_NAP))

    def _receive(self) -> bool:
        from mpi4py import MPI

        status, has_news = MPI.Status(), False
        while message := self._world.improbe(status=status):
            sender, has_news = status.Get_source(), True
            kind, topic, content = envelope = message.recv()
            if kind == _QUESTION:
                self._send(sender, _ANSWER, self.answer(content))
            elif kind == _ANSWER:
                self._answers[sender] = content
            elif kind == _LETTER:
                self._arrived[sender, topic] += 1
                self._letters[sender, topic, self._arrived[sender, topic]] = content
            else:
                self._inbox[sender].append(envelope)
        return has_news
