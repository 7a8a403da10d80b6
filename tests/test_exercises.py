"""What a check says, and how it stops an answer that never ends."""

import signal
import sys
import threading

import numpy as np
import pytest

import msnb as ms
from msnb import Tensor
from msnb.exercises import check, limits, tried
from msnb.viz.panels import _Debugger


@pytest.mark.parametrize(
    "answer, expected",
    [(42, "✓ Right."), (41, "✗ Not yet: think again"), (..., "○ Not tried"), ("42", "raised TypeError")],
)
def test_a_check_gives_a_verdict_and_raises_nothing(answer, expected, capsys):
    with check(answer):
        assert answer - 40 == 2, "think again"
    with check():
        tried(answer)
        assert answer - 40 == 2, "think again"
    assert capsys.readouterr().out.count(expected) == 2


def test_a_check_can_be_interrupted():
    with pytest.raises(KeyboardInterrupt), check():
        raise KeyboardInterrupt


def divides(x):
    return 1 / 0


def asserts(x):
    assert x is None


def leaves(x):
    sys.exit(3)


def mismatched(x):
    return x @ x[:1]


@pytest.mark.parametrize(
    "answer, line",
    [(divides, "1 / 0"), (asserts, "x is None"), (leaves, "exit(3)"), (ms.jit(mismatched), "x @ x[:1]")],
)
def test_an_error_shows_the_students_line_and_not_the_checks(answer, line, capsys):
    with check():
        secret = answer(Tensor([1.0, 2.0]))
        assert secret
    said = capsys.readouterr().out
    assert said.startswith("✗") and line in said and "secret" not in said


def climbs(n):
    while n != 0:
        n = n * 2 % 7
    return n


def stubborn(n):
    try:
        climbs(1)
    except BaseException:
        pass
    climbs(1)


@pytest.mark.parametrize("has_alarms", [True, False])
@pytest.mark.parametrize("answer", [climbs, stubborn, ms.jit(climbs, jit_level="O0"), ms.jit(climbs)])
def test_an_endless_answer_is_stopped(answer, has_alarms, monkeypatch, capsys):
    if not has_alarms:  # as in a browser
        monkeypatch.setattr(limits, "signal", object())
    monkeypatch.setattr(limits, "GRACE", 0.2)
    monkeypatch.setattr(
        "msnb.backends.tiers._Warming.reckon_runs_left", lambda _: 99
    )  # nor has it native code
    before = sys.gettrace(), sys.getprofile(), signal.getsignal(signal.SIGALRM)
    with check(seconds=0.1):
        answer(Tensor(1))
    assert "still running after 0.1 seconds" in capsys.readouterr().out
    assert (sys.gettrace(), sys.getprofile(), signal.getsignal(signal.SIGALRM)) == before
    assert ms.jit(climbs)(Tensor(7)) == 0


def test_an_endless_native_loop_is_stopped(capsys):
    native = ms.jit(climbs, jit_level="O1")
    native(Tensor(7))
    with check(seconds=0.1):
        native(Tensor(1))
    assert "still running" in capsys.readouterr().out


def test_a_loop_in_the_block_itself_is_stopped_on_another_thread(capsys):
    def checks():
        with check(seconds=0.05):
            while True: pass  # noqa: E701  # fmt: skip

    thread = threading.Thread(target=checks, daemon=True)
    thread.start()
    thread.join(10)
    assert "still running" in capsys.readouterr().out


@pytest.mark.parametrize("seconds", [0, -1, np.nan, np.inf])
def test_a_limit_must_be_one(seconds):
    with pytest.raises(ValueError, match="seconds"), check(seconds=seconds):
        pass


def test_the_debugger_shows_what_lesson_8_says_it_does():
    def drain(depth, seconds):
        t = 0.0
        while t < seconds:
            depth, t = depth - 0.2 * ms.ops.sqrt(depth), t + 0.4
        return depth

    recording = ms.graph_debug(drain, Tensor(1.0), Tensor(6.0))
    fault = recording.nan_step
    once = recording.move(fault, "iteration", -1)
    twice = recording.move(once, "iteration", -1)
    for index, depth in (once, -0.00947), (twice, 0.00592):
        shown = recording.steps[index].inputs
        assert any(np.allclose(value, depth, atol=1e-5) for _, value in shown), shown
    assert [card["name"] for card in _Debugger(recording).step_data(once)["inputs"]] == ["depth", "t"]
