"""The nodes and pods that the benchmarks use. The same arguments give the same objects."""

import random
from collections.abc import Callable

from moorage.sandbox import Object, manifests

NODE_CPU = 16
NODE_GIB = 64
REPLICAS = 10

_SINCE = "2025-01-01T00:00:00Z"
# A pod's status, of the size that a kubelet writes.
RUNNING = {
    "phase": "Running",
    "startTime": _SINCE,
    "hostIP": "192.0.2.1",
    "podIP": "198.51.100.1",
    "conditions": [
        {"type": kind, "status": "True", "lastTransitionTime": _SINCE}
        for kind in ("PodScheduled", "Initialized", "ContainersReady", "Ready")
    ],
    "containerStatuses": [
        {
            "name": "main",
            "image": "pause",
            "imageID": f"pause@sha256:{'0' * 64}",
            "containerID": f"containerd://{'0' * 64}",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": _SINCE}},
        }
    ],
}

# What a workload adds to its pods' spec, given its name.
Constraint = Callable[[str], Object]


def plain(_: str) -> Object:
    return {}


def zone_spread(app: str) -> Object:
    return {"topologySpreadConstraints": [manifests.spread(app)]}


def anti_affinity(app: str) -> Object:
    return {"affinity": manifests.anti_affinity(app)}


def nodes(count: int, *, start: int = 0) -> list[Object]:
    """Equal nodes in three zones."""
    return [
        manifests.node(f"node-{n}", cpu=str(NODE_CPU), memory=f"{NODE_GIB}Gi", zone="abc"[n % 3])
        for n in range(start, count)
    ]


def pods(count: int, constraint: Constraint = plain, *, prefix: str = "app") -> list[Object]:
    """Workloads of ten like pods, each workload with a size of its own."""
    made = []
    for n in range(count):
        app = f"{prefix}-{n // REPLICAS}"
        draw = random.Random(app)
        size = {"cpu": f"{draw.randrange(50, 1000)}m", "memory": f"{draw.randrange(64, 2048)}Mi"}
        spec: Object = size | constraint(app)
        made.append(manifests.pod(f"{app}-{n % REPLICAS}", labels={"app": app}, **spec))
    return made
