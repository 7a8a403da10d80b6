"""Workers change nothing but the time, and none outlives its epoch."""

import multiprocessing
import os
import random
import signal
import threading

import numpy as np
import pytest

import msnb as ms
from msnb import nn
from msnb.dataset import GeneratorDataset, NumpySlicesDataset, vision

both_kinds = pytest.mark.parametrize("processes", [False, True], ids=["threads", "processes"])


@pytest.fixture(autouse=True)
def nothing_is_left_running():
    before = threading.active_count(), multiprocessing.active_children()
    yield
    assert (threading.active_count(), multiprocessing.active_children()) == before


def numbers(count=40):
    return NumpySlicesDataset(np.arange(count), "n", shuffle=False)


class Noisy:
    def __getitem__(self, index):
        return np.full((4, 4), index) + np.random.rand(4, 4)

    def __len__(self):
        return 30


def draws_late(image):
    """It also changes its argument, which must not happen twice."""
    image += 1
    return image + random.random() if image.min() > 25 else image


@both_kinds
def test_under_a_seed_any_number_of_workers_gives_the_same(processes):
    def run(count):
        ms.set_seed(3)
        options = {"num_parallel_workers": count, "python_multiprocessing": processes}
        data = GeneratorDataset(Noisy(), "x", shuffle=False, **options).map(draws_late, **options)
        data = data.shuffle(5).repeat(2).map(vision.RandomCrop(2), **options)
        data = data.filter(lambda x: x[0, 0] % 1 > 0.1, None, count).batch(4, False, count)
        part, _ = GeneratorDataset(Noisy(), "x", **options).map(vision.RandomCrop(2)).split([20, 10])
        # The caller draws too, between the rows.
        return [[(x.tolist(), np.random.randn()) for [x] in each] for each in (data, data, part, part)]

    one = run(1)
    assert one == run(2) == run(3) and one[0] != one[1] and one[2] != one[3]


@both_kinds
def test_each_row_draws_its_own_numbers(processes):
    noise = numbers().map(
        lambda _: [np.random.rand(), random.random()], None, None, 3, python_multiprocessing=processes
    )
    assert len({each for _ in range(2) for [row] in noise for each in row.tolist()}) == 160


def test_no_process_repeats_the_draws_of_a_kept_generator():
    kept = np.random.default_rng(0), np.random.default_rng(1), np.random.RandomState(0), random.Random(0)
    fixed = np.random.PCG64(0)

    def draws(n):
        return [each.random() for each in kept], fixed.jumped(int(n)).random_raw() % 1000

    data = numbers().map(draws, "n", ["drawn", "fixed"], 3, python_multiprocessing=True)
    rows = [[column.tolist() for column in row] for _ in range(2) for row in data]
    assert len({each for drawn, _ in rows for each in drawn}) == 2 * 40 * 4
    assert [row[1] for row in rows] == [fixed.jumped(n).random_raw() % 1000 for n in range(40)] * 2


@both_kinds
def test_workers_work_at_the_same_time(processes):
    meeting = multiprocessing.get_context("fork").Barrier(3, timeout=60)

    def meet(n):
        if 1 <= n <= 3:  # these can pass only together
            meeting.wait()
        return n

    data = numbers(9).map(meet, num_parallel_workers=3, python_multiprocessing=processes)
    assert [n.item() for [n] in data] == list(range(9))


def test_threads_share_the_callers_objects_and_processes_do_not():
    seen = []
    list(numbers(9).map(lambda n: seen.append(int(n)) or n, num_parallel_workers=3))
    assert sorted(seen) == list(range(9))
    data = numbers(9).map(lambda n: os.getpid(), num_parallel_workers=3, python_multiprocessing=True)
    assert len({pid.item() for [pid] in data} - {os.getpid()}) == 3


class Awkward(Exception):
    """Pickle cannot make it again."""

    def __init__(self, a, b):
        super().__init__(f"{a} and {b}")


@both_kinds
@pytest.mark.parametrize(
    ("error", "message"),
    [(KeyError("oops"), "oops"), (Awkward(1, 2), "1 and 2"), (StopIteration(), "StopIteration")],
)
@pytest.mark.parametrize("failing_step", [0, 1])
def test_an_error_comes_after_the_rows_before_it(processes, error, message, failing_step):
    def fail(n):
        if n == 17:
            raise error
        return n

    data, found = numbers(), []
    for step in range(2):
        data = data.map(
            fail if step == failing_step else abs, None, None, 3, python_multiprocessing=processes
        )
    with pytest.raises((type(error), RuntimeError), match=message):
        for [n] in data:
            found.append(n.item())
    assert found == list(range(17))


def test_a_worker_that_dies_is_reported():
    data = numbers().map(lambda n: os._exit(7) if n == 9 else n, None, None, 2, python_multiprocessing=True)
    with pytest.raises(RuntimeError, match="exit code 7"):
        list(data)


@both_kinds
def test_an_interrupt_reaches_the_caller(processes):
    caller = os.getpid()

    def interrupt(n):
        if n == 9:
            os.kill(caller, signal.SIGINT)
        return n

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            list(numbers(10_000).map(interrupt, None, None, 2, python_multiprocessing=processes))
    finally:
        signal.signal(signal.SIGINT, handler)


def test_leaving_early_stops_the_workers():
    data = GeneratorDataset([np.ones((1, 2), "f")] * 50, "x", num_parallel_workers=2)
    for _ in data:
        assert len(multiprocessing.active_children()) == 2
        break
    assert len(list(data.take(3))) == 3 and data.output_shapes() == [[1, 2]]
    with pytest.raises(ValueError) as caught:  # which keeps the frames of the training loop
        ms.Model(nn.Dense(3, 1)).train(1, data)
    assert caught.traceback and not multiprocessing.active_children()
