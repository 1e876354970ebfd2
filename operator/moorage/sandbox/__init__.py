"""A real Kubernetes control plane on loopback, with simulated nodes.

    with Sandbox(controller_manager=True) as sandbox:
        sandbox.api.create(manifests.node("a", cpu="4"))
        sandbox.kubectl("apply", "-f", "crds/")
        sandbox.start_operator().wait_until_scheduling()

The demo, the tests and the benchmarks all stand on it. It shares no code with the scheduler, so it
can be a witness against it. Read `cluster.py` first.
"""

from moorage.sandbox import manifests
from moorage.sandbox.binaries import helm, kubectl
from moorage.sandbox.client import ApiError, Client, Object
from moorage.sandbox.cluster import Sandbox
from moorage.sandbox.errors import SandboxError
from moorage.sandbox.process import Operator, Process, free_port
from moorage.sandbox.waiting import wait_for, wait_for_rollout

__all__ = [
    "ApiError",
    "Client",
    "Object",
    "Operator",
    "Process",
    "Sandbox",
    "SandboxError",
    "free_port",
    "helm",
    "kubectl",
    "manifests",
    "wait_for",
    "wait_for_rollout",
]
