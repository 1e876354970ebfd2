"""Outages, credentials, and what a sandbox leaves behind."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from moorage.sandbox import Client, Process, SandboxError, binaries
from tests.support import ApiError, chart, node, pod, wait_for

HOLDER = """
import time
from moorage.sandbox import Sandbox
with Sandbox() as sandbox:
    print(sandbox.directory, sandbox.server, flush=True)
    while True:  # signal.pause() would miss a signal that came just before it
        time.sleep(0.1)
"""


def listens(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def test_the_server_is_the_release_that_was_asked_for(cluster):
    version = cluster.api.request("GET", "/version")

    assert version["gitVersion"].startswith(f"v{binaries.kubernetes_release()}")


def test_an_unknown_release_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("MOORAGE_KUBERNETES_VERSION", "1.2")

    with pytest.raises(SandboxError, match=r"is '1\.2': set it to 1\.34 or 1\.30"):
        binaries.binary("kubectl")


def test_a_cache_that_cannot_be_made_is_named(monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))

    with pytest.raises(SandboxError, match=r"Could not fetch Kubernetes .*file/moorage"):
        binaries.binary("kubectl")


def test_a_program_that_exits_early_is_reported_with_its_log(tmp_path):
    with (
        Process(["sh", "-c", "echo bad flag"], tmp_path / "server.log") as process,
        pytest.raises(SandboxError, match=r"server exited .*\nbad flag"),
    ):
        process.wait_for_log("ready")


def test_a_restart_after_compaction_keeps_the_data_and_drops_the_history(cluster):
    version = cluster.api.create(pod("first"))["metadata"]["resourceVersion"]
    cluster.add(node("a"), node("b"))

    cluster.sandbox.api_server.kill()
    cluster.sandbox.compact()
    cluster.sandbox.start_api_server()

    with pytest.raises(ApiError, match="too old"):
        next(cluster.api.watch("Pod", since=version, seconds=5))
    cluster.add(pod("second", nodeName="a"))
    assert cluster.wait_until_running(None, 1) == {"a": 1}
    assert cluster.api.find("Pod", "first")


@pytest.mark.parametrize("seconds", [-1, pytest.param(3, marks=pytest.mark.slow)])
def test_a_token_expires(cluster, seconds):
    token = cluster.sandbox.token(chart.NAMESPACE, chart.ACCOUNT, seconds=seconds)
    client = Client(cluster.sandbox.write_kubeconfig(token=token))

    assert client.serves("Node") == (seconds > 0)
    wait_for(lambda: not client.serves("Node"), "the token to expire")
    with pytest.raises(ApiError, match="Unauthorized"):
        client.items("Node")


@pytest.mark.parametrize(
    ("ending", "files_remain"),
    [
        pytest.param(signal.SIGINT, False, id="Ctrl-C"),
        pytest.param(signal.SIGTERM, False, id="SIGTERM", marks=pytest.mark.slow),
        pytest.param(signal.SIGKILL, True, id="kill -9", marks=pytest.mark.slow),
    ],
)
def test_no_server_outlives_its_sandbox(tmp_path, ending, files_remain):
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER],
        stdout=subprocess.PIPE,
        text=True,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as holder:
        directory, server = holder.stdout.readline().split()
        was_listening = listens(server)
        holder.send_signal(ending)

    assert was_listening
    wait_for(lambda: not listens(server), "the API server to end")
    assert Path(directory).exists() == files_remain
