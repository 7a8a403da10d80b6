"""What the walks of both modes have in common."""

from __future__ import annotations

import abc
import contextlib
from collections.abc import Iterator

from msnb.core import recording
from msnb.ir.graph import Graph, Node


class Walk(abc.ABC):
    """It records the nodes of a derivative, each stamped with the node that it is for."""

    def __init__(self, recorder: recording.Recorder, graph: Graph) -> None:
        self.recorder = recorder
        self.functions = dict(graph.functions)  # and those that the walk adds

    @abc.abstractmethod
    def stamp(self, node: Node) -> None:
        """From now on, new nodes are for this one."""

    @contextlib.contextmanager
    def recording_for(self, node: Node) -> Iterator[None]:
        recorder = self.recorder
        outer = recorder.source, recorder.scope, recorder.forward, recorder.tangent_of
        self.stamp(node)
        try:
            with recording.using(recorder):
                yield
        finally:
            recorder.source, recorder.scope, recorder.forward, recorder.tangent_of = outer
