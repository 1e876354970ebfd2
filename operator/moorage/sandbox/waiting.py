"""Waiting on conditions, so that nothing has to guess how long to sleep."""

import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from moorage.sandbox.client import Client, Object
from moorage.sandbox.errors import SandboxError

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, *, timeout: float = 30) -> T:
    """Return the condition's first truthy value. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Gave up after {timeout:g} s of waiting for {what}.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value


def wait_for_rollout(api: Client, name: str, *, timeout: float = 60) -> Counter[str]:
    """Wait until a Deployment has only ready pods of its newest revision. Count them by node."""

    def done() -> list[Counter[str]] | None:
        deployment = api.get("Deployment", name)
        status, wanted = deployment["status"], deployment["spec"]["replicas"]
        selector = deployment["spec"]["selector"]["matchLabels"]
        pods = api.items("Pod", labels=",".join(map("=".join, selector.items())))
        counts = {status.get("updatedReplicas", 0), status.get("readyReplicas", 0), len(pods)}
        current = status.get("observedGeneration") == deployment["metadata"]["generation"]
        settled = all(_is_running(pod) for pod in pods)
        if current and settled and counts == {wanted}:
            # In a list, as the count of no pods is falsy.
            return [Counter(pod["spec"]["nodeName"] for pod in pods)]
        return None

    return wait_for(done, f"{name} to roll out", timeout=timeout)[0]


def _is_running(pod: Object) -> bool:
    return pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
