"""Applies a function to many items, in threads or processes. The results are one worker's, in order."""

from __future__ import annotations

import collections
import contextlib
import copy
import itertools
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from msnb.core.undo import uninterrupted
from msnb.dataset import config
from msnb.dataset.epochs import CopiedGenerators, Epoch, GlobalGenerators, with_own_seed
from msnb.dataset.rows import integer
from msnb.nn.arguments import flag

if TYPE_CHECKING:
    from multiprocessing.connection import Connection

T = TypeVar("T")
R = TypeVar("R")

Function = Callable[[Any], Any]
Task = tuple[Any, int]  # an item and its seed
Outcome = tuple[list[Any], BaseException | None]  # the results up to the first error, and that error

_PORTIONS_OF_A_SIZE = 8


@dataclass(frozen=True)
class Workers:
    count: int = 1
    are_processes: bool = False
    runs_users_code: bool = False  # which may draw from the global generators

    @classmethod
    def asked_for(
        cls, count: int | None, processes: bool = False, max_rowsize: object = None, users_code: bool = False
    ) -> Workers:
        """From MindSpore's arguments. Rows go through pipes, which have room for any `max_rowsize`."""
        for size in max_rowsize if isinstance(max_rowsize, list) else [max_rowsize]:
            if size is not None:
                integer("max_rowsize", size, -1)
        count = config.get_num_parallel_workers() if count is None else count
        processes = flag("python_multiprocessing", processes)
        count = integer("num_parallel_workers", count)
        is_alone = config.get_debug_mode() or sys.platform == "emscripten"  # a browser has no threads
        return cls(1 if is_alone else count, processes, users_code)

    def joined(self, other: Workers) -> Workers:
        """Workers that can do the job of both. Processes are used only where all who have a say want them."""
        have_a_say = [each for each in (self, other) if each.runs_users_code]
        processes = bool(have_a_say) and all(each.are_processes for each in have_a_say)
        return Workers(max(self.count, other.count), processes, bool(have_a_say))

    def map(self, function: Callable[[T], R], items: Iterable[T], epoch: Epoch) -> Iterator[R]:
        tasks = zip(items, itertools.count(int(epoch.generator().integers(2**62))))
        if self.count == 1 and not self.runs_users_code:
            return (with_own_seed(function, item, seed) for item, seed in tasks)
        if self.count == 1:
            return _in_turn(function, _Portions(tasks))
        run = _in_processes if self.are_processes and _can_fork() else _in_threads
        return epoch.cleanup.enter_context(contextlib.closing(run(function, _Portions(tasks), self.count)))


def _gathered(results: Iterable[Any]) -> Outcome:
    done: list[Any] = []
    try:
        for result in results:
            done.append(result)
    except Exception as error:
        return done, error
    return done, None


def _worked(function: Function, tasks: Iterable[Task]) -> Outcome:
    return _gathered(with_own_seed(function, item, seed) for item, seed in tasks)


def _seeded(function: Function, portion: list[Task], generators: GlobalGenerators) -> Outcome:
    """Seeding the global generators costs more than a cheap row does, so it is done once for a portion."""
    return generators.call(lambda: _worked(function, portion), portion[0][1])


def _replayed(outcome: Outcome) -> Iterator[Any]:
    results, error = outcome
    yield from results
    if error is not None:
        raise error


class _Portions:
    """Deals out the tasks: few at first, so that the first row comes soon, and then more at a time.

    The sizes must not depend on the number of workers, since a portion shares one seed.
    If reading the tasks fails, the error waits until the rows before it have been given.
    """

    def __init__(self, tasks: Iterator[Task]) -> None:
        self._tasks, self._dealt = tasks, 0
        self.error: BaseException | None = None

    def next(self) -> list[Task]:
        if self.error is not None:
            return []
        size = min(1 + self._dealt // _PORTIONS_OF_A_SIZE, config.get_prefetch_size())
        self._dealt += 1
        portion, self.error = _gathered(itertools.islice(self._tasks, size))
        return portion


def _in_turn(function: Function, portions: _Portions, dealt: Iterable[list[Task]] = ()) -> Iterator[Any]:
    generators = GlobalGenerators()
    for portion in itertools.chain(filter(None, dealt), iter(portions.next, [])):
        yield from _replayed(_seeded(function, portion, generators))
    yield from _replayed(([], portions.error))


# Threads


def _in_threads(function: Function, portions: _Portions, count: int) -> Generator[Any]:
    """The threads work in rounds, while the caller waits. So a draw from a global generator must be theirs.

    Threads share those generators, and what each got would depend on the timing. So a function that is seen
    to draw goes on in the caller's thread. The first row is made there anyway, since most show it at once.
    """
    generators, draws = GlobalGenerators(), False
    to_repeat: list[list[Task]] = []
    if first := portions.next():
        outcome, draws = generators.watch(lambda: _worked(function, first), first[0][1])
        yield from _replayed(outcome)
    while not draws and any(shares := [portions.next() for _ in range(count)]):
        outcomes, draws = generators.watch(lambda: _one_round(function, shares), 0)  # noqa: B023
        if draws:
            to_repeat = shares
        else:
            yield from itertools.chain.from_iterable(map(_replayed, outcomes))
    yield from _in_turn(function, portions, to_repeat)


def _one_round(function: Function, shares: list[list[Task]]) -> list[Outcome]:
    from concurrent.futures import ThreadPoolExecutor

    is_over = threading.Event()

    def work(share: list[Task]) -> Outcome:
        # The round may have to be done again, and the function may change its item.
        wanted = (copy.deepcopy(task) for task in share if not is_over.is_set())
        return _worked(function, wanted)

    with ThreadPoolExecutor(len(shares), "msnb-data") as threads:
        try:
            with uninterrupted():  # or Ctrl-C could leave a worker unowned
                outcomes = threads.map(work, shares)
            return list(outcomes)
        finally:
            is_over.set()  # after an interrupt, each thread stops at the end of its row


# Processes


def _can_fork() -> bool:
    """Only a fork can run the lambdas and the classes of a notebook. A worker may not start workers."""
    import multiprocessing

    return hasattr(os, "fork") and not multiprocessing.current_process().daemon


def _in_processes(function: Function, portions: _Portions, count: int) -> Generator[Any]:
    """Each process has one portion at a time, and gets the next as soon as it has handed that one in."""
    busy: collections.deque[_Process] = collections.deque()
    copies = CopiedGenerators()
    with contextlib.ExitStack() as running:
        while len(busy) < count and (portion := portions.next()):
            with uninterrupted():  # or Ctrl-C could leave a worker unowned
                busy.append(running.enter_context(contextlib.closing(_Process(function, copies))))
            busy[-1].send(portion)
        while busy:
            worker = busy.popleft()
            outcome = worker.receive()
            if outcome[1] is None and (portion := portions.next()):
                worker.send(portion)
                busy.append(worker)
            yield from _replayed(outcome)
    yield from _replayed(([], portions.error))


class _Process:
    def __init__(self, function: Function, copies: CopiedGenerators) -> None:
        import multiprocessing

        context, self._owner = multiprocessing.get_context("fork"), os.getpid()
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(
            target=_serve, args=(function, copies, theirs, self._pipe), daemon=True
        )
        self._process.start()
        theirs.close()

    def send(self, portion: list[Task]) -> None:
        with contextlib.suppress(ConnectionError):  # `receive` will say that it has died
            self._pipe.send(portion)

    def receive(self) -> Outcome:
        try:
            outcome: Outcome = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise RuntimeError(
                f"a worker process of the data set died, with exit code {self._process.exitcode}. It may "
                "have run out of memory. With `num_parallel_workers=1`, its work is done in this process"
            ) from None
        return outcome

    def close(self) -> None:
        if os.getpid() == self._owner:  # a later fork has a copy of this object
            self._process.kill()
            self._process.join()
            self._pipe.close()


def _serve(function: Function, copies: CopiedGenerators, pipe: Connection, parents_end: Connection) -> None:
    """Runs until it is killed or, if the parent is killed first, until the pipe ends."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops its workers
    parents_end.close()
    copies.watch()
    generators = GlobalGenerators()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            sent = pipe.recv_bytes()  # it may be needed again, and the function may change its items
            results, error = _seeded(function, portion := pickle.loads(sent), generators)
            while copies.seed_those_used(portion[0][1]):
                results, error = _seeded(function, pickle.loads(sent), generators)
            for stream in (sys.stdout, sys.stderr):
                stream.flush()  # a kill would lose what the function has printed
            try:
                message = pickle.dumps((results, error and _portable(error)))
            except Exception as failure:
                message = pickle.dumps(([], TypeError(f"a row cannot leave its worker process: {failure}")))
            pipe.send_bytes(message)


def _portable(error: BaseException) -> BaseException:
    """Pickling drops an error's traceback, and not every error survives it."""
    where = "".join(traceback.format_tb(error.__traceback__))
    try:
        sent: BaseException = pickle.loads(pickle.dumps(error))
    except Exception:
        sent = RuntimeError(f"{type(error).__name__}: {error}")
    sent.add_note(f"It was raised in a worker process, at:\n{where.rstrip()}")
    return sent
