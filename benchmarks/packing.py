"""How tightly each strategy packs."""

import math
import random
from collections.abc import Iterator
from itertools import accumulate

from benchmarks import workloads
from benchmarks.results import KUBE, MOORAGE, Table
from benchmarks.rig import KUBE_PACKING, Rig, rig
from benchmarks.sizes import Size
from moorage.sandbox import Object, manifests, wait_for

STRATEGIES = ("LeastAllocated", "FewestPods", "MostAllocated", "CPUFit")
BOUND = "the bound"

# Millicores and MiB.
Shape = tuple[int, int]
NODE: Shape = (1000 * workloads.NODE_CPU, 1024 * workloads.NODE_GIB)


def packing(size: Size) -> Iterator[Table]:
    """Count nodes used at 60% of the cluster's CPU, and pods placed at 100%.

    Pods of 0.25 to 8 CPUs, with 1 to 6 GiB a CPU, arrive one by one, from a new seed in each run.
    The bound treats the cluster as one large node, so it may be out of any scheduler's reach.
    """
    table = Table(f"Packing {size.packed_nodes} nodes")
    used, placed = "nodes used at 60% load", "% of pods placed at 100% load"
    loads = {
        column: [_shapes(share * size.packed_nodes * NODE[0], seed) for seed in range(size.runs)]
        for column, share in ((used, 0.6), (placed, 1.0))
    }
    contenders = [(f"{MOORAGE}, {each}", MOORAGE, each) for each in STRATEGIES]
    contenders += [(each, each, STRATEGIES[0]) for each in (KUBE, KUBE_PACKING)]

    with rig(workloads.nodes(size.packed_nodes)) as bench:
        for row, contender, strategy in contenders:
            with bench.policy(strategy=strategy), bench.ready(contender):
                for shapes in loads[used]:
                    table.add(row, used, len(set(_place(bench, shapes))))
                for shapes in loads[placed]:
                    table.add(row, placed, 100 * len(_place(bench, shapes)) / len(shapes))
    for shapes in loads[used]:
        table.add(BOUND, used, _fewest_nodes(shapes))
    for shapes in loads[placed]:
        table.add(BOUND, placed, 100 * _most_pods(shapes, size.packed_nodes) / len(shapes))
    yield table


def _shapes(millicores: float, seed: int) -> list[Shape]:
    """As many random pods as ask for no more than this much CPU together."""
    draw, shapes = random.Random(seed), []
    while (millicores := millicores - (cpu := 250 * draw.randint(1, 32))) >= 0:
        shapes.append((cpu, cpu * draw.randint(1, 6) * 1024 // 1000))
    return shapes


def _place(bench: Rig, shapes: list[Shape]) -> list[str]:
    """Return the node of each pod that got one."""

    def judged() -> list[Object] | None:
        pods = bench.api.items("Pod")
        return pods if all(pod["status"].get("conditions") for pod in pods) else None

    with bench.namespace():
        for n, (cpu, memory) in enumerate(shapes):
            bench.api.create(manifests.pod(f"pod-{n}", cpu=f"{cpu}m", memory=f"{memory}Mi"))
        pods = wait_for(judged, "every pod to be bound or refused", timeout=120)
        # Otherwise they would be bound as the others are deleted, and linger into the next run.
        for pod in pods:
            if "nodeName" not in pod["spec"]:
                bench.api.delete("Pod", pod["metadata"]["name"])
    return [pod["spec"]["nodeName"] for pod in pods if "nodeName" in pod["spec"]]


def _fewest_nodes(shapes: list[Shape]) -> int:
    by_resource = zip(zip(*shapes, strict=True), NODE, strict=True)
    return max(math.ceil(sum(asked) / room) for asked, room in by_resource)


def _most_pods(shapes: list[Shape], nodes: int) -> int:
    by_resource = zip(zip(*shapes, strict=True), NODE, strict=True)
    return min(
        sum(total <= nodes * room for total in accumulate(sorted(asked)))
        for asked, room in by_resource
    )
