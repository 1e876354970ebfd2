"""The sandbox's own accounting, which every overfill check relies on."""

import pytest

from moorage.sandbox.resources import quantity, requests
from tests.support import container, pod

SIDECAR = container("sidecar", cpu="500m", restartPolicy="Always")


@pytest.mark.parametrize(
    ("text", "value"),
    [("250m", 0.25), ("1.5", 1.5), ("2k", 2000), ("1Ki", 1024), ("1e3", 1000), ("1E", 10**18)],
)
def test_quantities(text, value):
    assert quantity(text) == value


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        pytest.param({}, 1000, id="one container"),
        pytest.param({"initContainers": [container(cpu="3")]}, 3000, id="a larger init container"),
        pytest.param({"initContainers": [SIDECAR]}, 1500, id="a sidecar adds"),
        pytest.param({"initContainers": [SIDECAR, container(cpu="3")]}, 3500, id="sidecar first"),
        pytest.param({"initContainers": [container(cpu="3"), SIDECAR]}, 3000, id="sidecar last"),
        pytest.param({"overhead": {"cpu": "1m"}}, 1001, id="overhead"),
        pytest.param({"resources": {"requests": {"cpu": "2"}}}, 2000, id="pod-level request"),
    ],
)
def test_requests(spec, millicores):
    assert requests(pod("p", cpu="1", **spec)) == {"cpu": millicores, "pods": 1000}
