"""How many pods are on their old node after a rollout."""

import random
from collections import Counter
from collections.abc import Iterator

from benchmarks import workloads
from benchmarks.results import KUBE, MOORAGE, Table
from benchmarks.rig import KUBE_PACKING, Rig, rig
from benchmarks.sizes import Size
from moorage.sandbox import Object, manifests, wait_for_rollout

REPLICAS = 20


def homecoming(size: Size) -> Iterator[Table]:
    """Roll a Deployment of 20 replicas on 30 nodes, and count the pods that return.

    Other pods load the nodes unevenly, and are dealt anew before each rollout. A pod has returned
    if it takes the place of an old one on its node. Rollouts are by surge and Recreate in turn.
    """
    table = Table(f"Pods back on their node, in %, over {size.rollouts} rollouts")
    nodes = workloads.nodes(30)
    with rig(nodes, controllers=True) as bench, bench.policy(sticky={"mode": "Preferred"}):
        for contender in (MOORAGE, KUBE, KUBE_PACKING):
            row = f"{MOORAGE}, sticky" if contender == MOORAGE else contender
            with bench.namespace(), bench.ready(contender):
                bench.api.create(manifests.deployment("web", replicas=REPLICAS, cpu="1"))
                before = wait_for_rollout(bench.api, "web")
                for rollout in range(size.rollouts):
                    kind = ("RollingUpdate", "Recreate")[rollout % 2]
                    _load_unevenly(bench, nodes, before, seed=rollout)
                    template = {"metadata": {"annotations": {"rollout": str(rollout)}}}
                    spec = {"template": template, "strategy": {"type": kind, "rollingUpdate": None}}
                    bench.api.patch("Deployment", "web", {"spec": spec})
                    after = wait_for_rollout(bench.api, "web")
                    table.add(row, kind, 100 * (before & after).total() / REPLICAS)
                    before = after
    yield table


def _load_unevenly(bench: Rig, nodes: list[Object], web: Counter[str], seed: int) -> None:
    """Take up to half of the CPU that the Deployment leaves on each node."""
    bench.api.delete_all("Pod", labels="app=other", grace=0)
    draw = random.Random(seed)
    for name in (node["metadata"]["name"] for node in nodes):
        cpu = f"{draw.randint(0, 500) * (workloads.NODE_CPU - web[name])}m"
        labels = {"app": "other"}
        bench.api.create(manifests.pod(f"{name}-{seed}", cpu=cpu, labels=labels, nodeName=name))
