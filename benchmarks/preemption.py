"""What making room costs the pods that were there."""

import random
from collections import Counter
from collections.abc import Iterator
from itertools import cycle, product

from benchmarks import bulk, workloads
from benchmarks.limit import binding
from benchmarks.results import KUBE, MOORAGE, Table
from benchmarks.rig import Rig, rig
from benchmarks.sizes import Size
from moorage.sandbox import Object, manifests, wait_for

# How many pods each Deployment may lose.
BUDGETS = {
    "loose budgets": {f"app-{n}": 0 if n < 2 else 5 for n in range(8)},
    "tight budgets": {f"app-{n}": 1 for n in range(8)},
}


def preemption(size: Size) -> Iterator[Table]:
    """Make room for 8 pods of high priority and 4 CPUs on 10 full nodes, and count the harm.

    Each node has 8 pods of 2 CPUs, dealt from 8 Deployments by a new seed in each run. With loose
    budgets, two Deployments may lose no pod and the others half; with tight ones, each may lose
    one. No victim is replaced, so a budget is broken if it has more victims than it allows.
    """
    table = Table("Making room for 8 pods of high priority")
    nodes = workloads.nodes(10)
    urgent = [manifests.pod(f"urgent-{n}", cpu="4", priorityClassName="high") for n in range(8)]
    with rig(nodes, controllers=True) as bench:
        bench.api.create(manifests.priority_class("high", 1000))
        for case, contender, seed in product(BUDGETS, (MOORAGE, KUBE), range(size.runs)):
            budgets = BUDGETS[case]
            with bench.namespace():
                _fill(bench, nodes, budgets, seed)
                with bench.ready(contender):
                    bench.create(urgent)
                    bench.wait_until_quiet(seconds=3)
                    bound = bench.api.items("Pod", fields="spec.nodeName!=")
            left = Counter(pod["metadata"].get("labels", {}).get("app") for pod in bound)
            lost = {app: workloads.REPLICAS - left[app] for app in budgets}
            row = f"{case}, {contender}"
            table.add(row, "pods placed", left[None])
            table.add(row, "victims", sum(lost.values()))
            table.add(row, "budgets broken", sum(lost[app] > budgets[app] for app in budgets))
    yield table


def _fill(bench: Rig, nodes: list[Object], budgets: dict[str, int], seed: int) -> None:
    """Bind the Deployments' pods from here, so that every contender meets the same cluster."""
    api, replicas = bench.api, workloads.REPLICAS
    for app, allowed in budgets.items():
        api.create(manifests.deployment(app, replicas=replicas, cpu="2", scheduler="nobody"))
        api.create(manifests.disruption_budget(app, maxUnavailable=allowed))
    wait_for(lambda: bench.count("Pod") == replicas * len(budgets), "the Deployments' pods")

    pods = api.items("Pod")  # In order of name, and so of Deployment.
    random.Random(seed).shuffle(pods)
    names = cycle(node["metadata"]["name"] for node in nodes)
    bulk.send(bench.sandbox.kubeconfig, map(binding, pods, names))

    def healthy() -> bool:
        budgets = api.items("PodDisruptionBudget")
        return all(each["status"]["currentHealthy"] == replicas for each in budgets)

    wait_for(healthy, "the budgets to count their pods")
