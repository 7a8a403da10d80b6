"""The ranks as a back end. The drivers, and MPI, are loaded only once there is a graph for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from msnb.backends.interface import Backend, Conditions, Job, Run, Support
from msnb.backends.ranks.errors import RankError
from msnb.backends.ranks.world import join
from msnb.ir.graph import Node


class Ranks(Backend):
    """It wants no pass: each rank compiles the devices' graph for itself, as `jit_level` says."""

    def takes(self, conditions: Conditions) -> bool:
        return conditions.devices == "mpi"

    def supports(self, node: Node) -> Support:
        is_users_collective = node.op == "communicate" and len(node.attrs["ranks"]) > 1
        return Support.NONE if is_users_collective else Support.ALONE

    def compile(self, job: Job, conditions: Conditions) -> Run:
        from msnb.backends.ranks import cluster, local

        plan = job.plan
        assert plan is not None
        if Support.NONE in map(self.supports, job.graph.nodes()):
            raise RankError(
                "a sharded graph cannot use the collective operators: the planner inserts its own. "
                'Leave them out, or set `parallel_mode="stand_alone"`.'
            )

        def run(args: Sequence[Any]) -> Sequence[Any]:
            transport = join()
            driver = cluster.driver_for(transport) if transport else local.driver
            return driver.run(plan, args, conditions.jit_level)

        return run
