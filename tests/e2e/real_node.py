"""The sandbox's control plane with one real node: a kubelet, containerd and a pod network.

It changes the network that it runs in, so start it only under isolate.sh. There is no kube-proxy:
socat serves the `kubernetes` Service, and the API server calls webhooks at their pods' addresses.
"""

import json
import subprocess
from pathlib import Path

from moorage.sandbox import Process, Sandbox
from moorage.sandbox.binaries import binary
from tests.e2e.images import IDLE
from tests.support import condition

NODE = "real"
_BRIDGE, _NODE_IP, _POD_SUBNET = "pods", "10.88.0.1", "10.88.0.0/24"
_API_IP = "10.96.0.1"
_SOCKET = Path("/run/containerd/containerd.sock")

_CONTAINERD = f"""
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{IDLE}"
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni = {{bin_dir = "/usr/lib/cni", conf_dir = "/run/cni.d"}}
"""
_NETWORK = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "type": "bridge",
    "bridge": _BRIDGE,
    "ipam": {"type": "host-local", "subnet": _POD_SUBNET, "routes": [{"dst": "0.0.0.0/0"}]},
}
_KUBELET = {
    "apiVersion": "kubelet.config.k8s.io/v1beta1",
    "kind": "KubeletConfiguration",
    "address": "127.0.0.1",
    "containerRuntimeEndpoint": f"unix://{_SOCKET}",
    "volumePluginDir": "/run/volume-plugins",
    "cgroupDriver": "cgroupfs",
    "cgroupsPerQOS": False,
    "enforceNodeAllocatable": [],
    "evictionHard": {"memory.available": "100Mi"},
    "imageGCHighThresholdPercent": 100,
    "failSwapOn": False,
    "oomScoreAdj": 0,
    "makeIPTablesUtilChains": False,
    "localStorageCapacityIsolation": False,
    "resolvConf": "",
    "featureGates": {"KubeletInUserNamespace": True},
}


def _run(command, *args):
    return subprocess.run([*command.split(), *args], check=True, stdout=subprocess.PIPE).stdout


class RealNode(Sandbox):
    def __init__(self):
        super().__init__(controller_manager=True, scheduler=True, kubelets=False)

    def start_api_server(self):
        """Widen the certificate first: pods reach the API server at its Service's address."""
        _run(
            "openssl req -x509 -subj /CN=moorage-e2e",
            *("-addext", f"subjectAltName=IP:127.0.0.1,IP:{_API_IP}"),
            *("-key", self.credentials.key, "-out", self.credentials.certificate),
        )
        return super().start_api_server()

    def start_node(self, archives):
        self._start_network()
        self._start_containerd()
        for archive in archives:
            _run("ctr --namespace k8s.io images import", archive)
        self._start_kubelet()

    def log_of(self, pod):
        files = Path("/var/log/pods").glob(f"*_{pod['metadata']['uid']}/*/*.log")
        return "".join(file.read_text() for file in sorted(files))

    def _serve(self, program, *flags, **options):
        direct = ["--enable-aggregator-routing"] if program == "kube-apiserver" else []
        return super()._serve(program, *flags, *direct, **options)

    def _start_network(self):
        _run(f"ip link add {_BRIDGE} address 02:00:00:00:00:01 up type bridge")
        _run(f"ip address add {_NODE_IP}/24 dev {_BRIDGE}")
        _run(f"ip address add {_API_IP}/32 dev lo")
        listen = f"TCP-LISTEN:443,bind={_API_IP},fork,backlog=128,nodelay"
        self._keep("socat", listen, f"TCP:{self.server.removeprefix('https://')},nodelay")

    def _start_containerd(self):
        _write("/run/cni.d/pods.conf", json.dumps(_NETWORK))
        config = _write("/run/containerd.toml", _CONTAINERD)
        self._keep("containerd", f"--config={config}").wait_for_log("successfully booted")

    def _start_kubelet(self):
        kubelet = self._keep(
            binary("kubelet"),
            f"--config={_write('/run/kubelet.json', json.dumps(_KUBELET))}",
            f"--kubeconfig={self.kubeconfig}",
            f"--hostname-override={NODE}",
            f"--node-ip={_NODE_IP}",
        )
        kubelet.wait_until(
            lambda: condition(self.api.find("Node", NODE) or {}, "Ready").get("status") == "True",
            "the node to be ready",
        )

    def _keep(self, program, *flags):
        log_file = self._new_file(Path(program).name, "log")
        return self._cleanup.enter_context(Process([program, *flags], log_file))


def _write(name, text):
    path = Path(name)
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path
