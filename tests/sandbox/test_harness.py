"""The reset between tests, the chart's account and the fault proxy."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from moorage.sandbox import Client
from tests import support
from tests.support import ApiError, node, pod, wait_for


@pytest.fixture
def proxied(cluster):
    kubeconfig = cluster.sandbox.write_kubeconfig(server=cluster.proxy.url)
    client = Client(kubeconfig).within(cluster.namespace)
    yield client
    client.close()


def test_the_reset_undoes_a_messy_test(cluster, baseline):
    default = {"scheduler": "default-scheduler"}
    cluster.add(node("a"), support.policy("p"), support.priority_class("high", 9))
    cluster.add(support.storage_class("s"), support.claim("c", storage_class="s"))
    cluster.add(support.volume("v", storage_class="s", node="a"))
    cluster.add(support.deployment("web", volumes=[support.mount("c")], **default))
    cluster.add(support.job("job", **default), support.cron_job("cron"))
    cluster.add(support.daemon_set("agent", **default))
    cluster.within("kube-system").add(support.stateful_set("db", **default))
    cluster.within("shop").add(pod("stuck", annotations={support.EXIT_SECONDS: "never"}))
    cluster.wait_until_running(None, 3)
    rights = cluster.api.get("ClusterRole", "moorage")["rules"]
    cluster.set_rights("rbac.evictPods=false")
    assert cluster.api.get("ClusterRole", "moorage")["rules"] != rights
    cluster.kubectl("delete", "crd", "stickyplacements.moorage.dev")

    baseline.restore()

    everywhere = cluster.api.within(None)
    for kind in ("Pod", "Node", "PersistentVolume", "SchedulingPolicy", "StickyPlacement"):
        assert everywhere.items(kind) == []
    assert not everywhere.find("Namespace", "shop")
    assert everywhere.get("ClusterRole", "moorage")["rules"] == rights


def test_the_operators_account_is_the_charts_and_no_administrator(cluster):
    operator = Client(cluster.operator_kubeconfig())

    assert operator.items("Node") == []
    with pytest.raises(ApiError, match=r"system:serviceaccount:moorage:moorage.* cannot list"):
        operator.items("Secret")


def test_a_failed_request_never_arrives(cluster, proxied):
    cluster.proxy.fail("POST .*/pods", 429, skip=1, every=2, times=2)

    for name in "abcdefg":
        try:
            proxied.create(pod(name))
        except ApiError as error:
            assert error.code == 429  # noqa: PT017

    assert [each["metadata"]["name"] for each in cluster.pods()] == list("abdfg")
    statuses = [each.status for each in cluster.proxy.seen("POST")]
    assert statuses == [201, 201, 429, 201, 429, 201, 201]


def test_a_request_whose_reply_is_lost_takes_effect(cluster, proxied):
    cluster.proxy.lose_reply("POST", body='"lost"')
    proxied.create(pod("other"))

    with pytest.raises(OSError, match="Connection aborted"):
        proxied.create(pod("lost"))

    assert cluster.api.find("Pod", "lost")


@pytest.mark.parametrize(("fault", "arrived"), [("hold", False), ("hold_reply", True)])
def test_a_request_can_be_held_on_either_side(cluster, proxied, fault, arrived):
    held = getattr(cluster.proxy, fault)("POST .*/pods")

    with ThreadPoolExecutor() as pool:
        creation = pool.submit(proxied.create, pod("web"))
        held.wait()
        seen = bool(cluster.api.find("Pod", "web")), creation.done()
        held.clear()

    assert seen == (arrived, False)
    assert creation.result()["metadata"]["name"] == "web"


def test_a_watch_can_be_stalled_and_cut(cluster, proxied):
    names = []

    def follow():
        for _, each in proxied.watch("Pod", since="0", seconds=30):
            names.append(each["metadata"]["name"])

    with ThreadPoolExecutor() as pool:
        watch = pool.submit(follow)
        cluster.add(pod("seen"))
        wait_for(lambda: names, "the first pod")
        stall = cluster.proxy.stall("watch")
        cluster.add(pod("missed"))
        stall.wait()
        cluster.proxy.cut("watch")

    assert isinstance(watch.exception(), OSError)
    assert names == ["seen"]
