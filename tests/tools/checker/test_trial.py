"""The checker on healthy programs and on planted faults. It must misjudge none, and blame the right thing."""

import pytest
from tools.checker import faulty, healthy, later

import msnb as ms
from msnb.compiler.pipeline import added

HEALTHY, FAULTY = healthy.HEALTHY | later.HEALTHY, faulty.FAULTY | later.FAULTY


@pytest.fixture(autouse=True)
def afresh(monkeypatch):
    ms.set_seed(0)
    ms.set_context(verify_passes=False)
    monkeypatch.setattr(added, "passes", ())
    yield
    ms.reset_auto_parallel_context()


@pytest.mark.parametrize("name", HEALTHY)
def test_a_healthy_program_passes_every_check(name):
    report = ms.graph_check(*HEALTHY[name]())
    expected = [True, True, None] if "returns nothing" in name else [True] * 4
    assert report.ok and [finding.ok for finding in report.findings] == expected, report


@pytest.mark.parametrize("name", FAULTY)
def test_a_planted_fault_is_found(name, monkeypatch):
    culprit, make_call = FAULTY[name]
    report = ms.graph_check(*make_call(monkeypatch))
    blamed = {each.culprit for each in (*report.findings, *report.cuts) if each.ok is False}
    assert not report.ok and blamed - {None} == {culprit} - {None}, report
