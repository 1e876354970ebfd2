"""Storage objects as the volume controller and a CSI driver would have left them."""

from tests.engine.builders import merged
from tests.support import ZONE, claim, volume

DRIVER = "csi.example.com"


def bound(name, *, labels=None, access="ReadWriteOnce", **options):
    """A volume and its claim, both with this name."""
    done = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    return [
        merged(volume(name, access=access, **options), {"metadata": {"labels": labels}}),
        merged(claim(name, access=access, volumeName=name), {"metadata": done}),
    ]


def available(name, **options):
    return volume(name, storage_class="local", **options) | {"status": {"phase": "Available"}}


def csi_node(name, limit):
    drivers = [{"name": DRIVER, "allocatable": {"count": limit}}]
    return {"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}


def pool(zone, capacity, **fields):
    return {
        "kind": "CSIStorageCapacity",
        "metadata": {"name": zone},
        "storageClassName": "local",
        "nodeTopology": {"matchLabels": {ZONE: zone}},
        "capacity": capacity,
        **fields,
    }
