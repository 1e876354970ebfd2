"""What no scheduler can beat: a Binding and an Event for each waiting pod, with no decision."""

import signal
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import cycle
from pathlib import Path

from benchmarks.bulk import Request, send
from moorage.sandbox import Client, Object


def binding(pod: Object, node: str) -> Request:
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    body = {"metadata": {"name": name}, "target": {"kind": "Node", "name": node}}
    return Request("POST", f"/api/v1/namespaces/{namespace}/pods/{name}/binding", body)


def event(pod: Object, node: str) -> Request:
    regarding = {key: pod["metadata"][key] for key in ("name", "namespace", "uid")}
    name, namespace = regarding["name"], regarding["namespace"]
    body = {
        "metadata": {"name": f"{name}.{regarding['uid']}"},
        "eventTime": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "reportingController": "limit",
        "reportingInstance": "limit",
        "type": "Normal",
        "action": "Binding",
        "reason": "Scheduled",
        "note": f"Successfully assigned {namespace}/{name} to {node}",
        "regarding": {"apiVersion": "v1", "kind": "Pod", **regarding},
    }
    return Request("POST", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events", body)


def writes(pods: list[Object], nodes: list[Object]) -> Iterator[Request]:
    for pod, node in zip(pods, cycle(node["metadata"]["name"] for node in nodes)):
        yield binding(pod, node)
        yield event(pod, node)


def main(kubeconfig: Path) -> None:
    api = Client(kubeconfig).within(None)
    send(kubeconfig, writes(api.items("Pod", fields="spec.nodeName="), api.items("Node")))
    signal.pause()  # A scheduler stays, and this one's CPU time has yet to be read.


if __name__ == "__main__":
    main(Path(sys.argv[1]))
