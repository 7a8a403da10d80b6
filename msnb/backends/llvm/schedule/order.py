"""Makes each result of a call as soon as it can be made.

An optimizer's updates come last in a graph, when most of the gradients have long left the cache. Straight
after its gradient, an update finds it there, and frees its memory for the next one.
"""

from __future__ import annotations

from collections.abc import Sequence

from msnb.backends.llvm.kernels.loops import Loop
from msnb.backends.llvm.plans.steps import Move, Step
from msnb.backends.llvm.plans.views import Buffer, Home
from msnb.backends.llvm.schedule.uses import read_by, written_by

TINY_BYTES = 64
"""Such as a learning rate, which the updates would otherwise wait for."""


def with_results_early(steps: Sequence[Step]) -> list[Step]:
    results = {
        x.reads[0].buffer for x in steps if isinstance(x, Move) and x.writes[0].buffer.home is Home.OUTPUT
    }

    def takes_no_room(buffer: Buffer) -> bool:
        return buffer in results or buffer.home is Home.OUTPUT or buffer.bytes <= TINY_BYTES

    # A step's place is that of the step that it follows, and the sort keeps the order of equals.
    places: dict[Step, int] = {}
    last_write: dict[Buffer, int] = {}
    last_use: dict[Buffer, int] = {}
    for place, step in enumerate(steps):
        reads, writes = read_by(step), written_by(step)
        if isinstance(step, Loop) and all(map(takes_no_room, writes)):
            earlier = [
                *(last_write.get(each, -1) for each in reads),
                *(last_use.get(each, -1) for each in writes),
            ]
            place = max(earlier)
        places[step] = place
        last_write.update(dict.fromkeys(writes, place))
        last_use.update({each: max(place, last_use.get(each, -1)) for each in reads | writes})
    return sorted(steps, key=places.__getitem__)
