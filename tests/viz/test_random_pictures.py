"""Programs that nobody wrote to be drawn: with nested control flow, exits, recursion, writes and prints."""

import os

import pytest
from random_programs import checks
from random_programs.generator import inputs, program

import msnb as ms
from msnb import viz

SEEDS = range(int(os.environ.get("MSNB_PICTURES", 4)))


def scenes_of(seed):
    source = program(seed)
    with checks.loaded(source) as net:
        arguments = checks.Trial(source, net, inputs(seed)[0]).start()
        try:
            explorer = viz.Explorer(ms.explain(ms.value_and_grad(net, (0, 1)), *arguments))
        except ms.CompileError:
            pytest.skip("this program is refused")
    requests = [explorer.request_for(view) for view in ("ir", "effects", "grad")]
    requests += [{"stage": stage, "view": "ir", "changes": False} for stage in (1, len(explorer.steps) - 1)]
    requests += [explorer.request_for("grad") | {"changes": True}]
    return [(explorer.scene(request), explorer.dot(request)) for request in requests]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_box_has_a_place_and_every_link_a_path(seed):
    for scene, dot in scenes_of(seed):
        assert dot.startswith("digraph")
        for index, box in enumerate(scene["boxes"][1:], 1):
            assert box.get("parent", box.get("row")) < index
        for box in (box for box in scene["boxes"] if "sheet" in box):
            sheet = scene["sheets"][box["sheet"]]
            assert len(sheet["paths"]) == len(box["links"])
            assert len(set(sheet["places"])) == len(sheet["places"])
