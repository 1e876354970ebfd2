"""A filter and a scorer for a data centre whose nodes are labelled with a rack and a price."""

from collections.abc import Iterator

from moorage.plugins import Cluster, Mask, Nodes, Pod, Policy, Refusal, Scores, per_nodes

RACK = "example.com/rack"
PRICE = "example.com/price"
MAX_LOAD = 0.8  # a rack's power supply can't feed all of its CPUs at once


def rack_budget(pod: Pod, policy: Policy, cluster: Cluster) -> Iterator[Refusal]:
    """Keep the CPU requests of each rack within its power supply."""
    racks = cluster.nodes.domains(RACK)
    yield Refusal("node(s) were in no rack", ~racks.labelled)

    load = racks.around(cluster.used("cpu")) + pod.requests["cpu"]
    budget = racks.around(cluster.allocatable["cpu"]) * MAX_LOAD
    yield Refusal(
        "node(s) were in a rack at its power budget",
        racks.labelled & (load > budget),
        curable=True,
        detail=lambda row: f"the rack would carry {load[row]:.0f}m of {budget[row]:.0f}m",
    )


def cheapest(pod: Pod, policy: Policy, cluster: Cluster, feasible: Mask) -> Scores | None:
    """100 for a node that costs nothing, down to 0 for the dearest that the pod fits."""
    prices = _prices(cluster.nodes)
    dearest = prices[feasible].max()
    return 100 * (1 - prices / dearest) if dearest else None


@per_nodes
def _prices(nodes: Nodes) -> Scores:
    return nodes.column(lambda node: float(node.labels.get(PRICE, 0)))
