"""helm install, upgrade and uninstall on the real API server. No container runs here."""

import base64
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from moorage.sandbox import SandboxError, free_port
from tests.chart.helm import CHART, Release, render
from tests.support import STATE, node, pod, policy, taint, wait_for

CRDS = ["schedulingpolicies.moorage.dev", "stickyplacements.moorage.dev"]
# For tests that leave the harness's CRDs in place.
NO_CRDS = {"enabled": False}


@pytest.fixture
def release(cluster):
    return Release(cluster)


@pytest.fixture
def no_crds(cluster):
    cluster.kubectl("delete", "crd", *CRDS)
    wait_for(lambda: "moorage.dev" not in cluster.kubectl("api-versions"), "the group to go")


def policies(cluster):
    return {each["metadata"]["name"]: each for each in cluster.api.items("SchedulingPolicy")}


def test_a_bare_install_runs_two_restricted_replicas_apart(cluster, release, no_crds):
    restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    cluster.api.patch("Namespace", cluster.namespace, {"metadata": restricted})
    cluster.add(node("a"), node("b"))

    notes = release.install()

    wait_for(lambda: release.get("Deployment")["status"].get("readyReplicas") == 2, "two replicas")
    assert cluster.placement() == {"a": 1, "b": 1}
    assert {each["spec"]["priority"] for each in cluster.pods()} == {1_000_000_000}
    cluster.wait_for_budget(release.NAME, allowed=1)
    assert all(cluster.api.find("CustomResourceDefinition", name) for name in CRDS)
    assert "schedulerName: moorage" in notes
    assert "WARNING" not in notes


def test_the_admission_policies_pass_the_type_check(cluster):
    def checks():
        found = cluster.api.items("ValidatingAdmissionPolicy")
        return [each.get("status", {}).get("typeChecking") for each in found]

    wait_for(lambda: None not in checks(), "the type check")

    assert checks() == [{}, {}, {}]


def test_optional_values_are_accepted_and_risky_ones_warned_of(cluster, release):
    spread = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway"}
    cluster.add(node("a", taints=[taint("infra")]))

    notes = release.install(
        crds=NO_CRDS,
        replicaCount=1,
        hostNetwork=True,
        admissionPolicy={"enabled": False},
        tolerations=[{"key": "infra", "operator": "Exists"}],
        topologySpreadConstraints=[spread],
        imagePullSecrets=[{"name": "registry"}],
        extraEnv=[{"name": "TZ", "value": "UTC"}],
        podLabels={"app": "scheduler"},
        podAnnotations={"team": "platform"},
        serviceAccount={"name": "scheduler", "annotations": {"team": "platform"}},
    )

    assert cluster.wait_until_running("scheduler", 1) == {"a": 1}
    assert "With no standby" in notes
    assert "admission policies are off" in notes


def test_policies_install_with_their_crd_and_are_replaced_only_if_they_differ(
    cluster, release, no_crds
):
    values = {"changed": {"strategy": "CPUFit"}, "edited": {}, "same": {"precedence": 1}}
    release.install(policies=values)
    before = policies(cluster)
    assert before["changed"]["spec"]["strategy"] == "CPUFit"
    cluster.api.patch("SchedulingPolicy", "edited", {"spec": {"precedence": 5}})

    release.upgrade(policies=values | {"changed": {"strategy": "FewestPods"}, "new": {}})

    after = policies(cluster)
    assert after.keys() == {*values, "new"}
    assert after["changed"]["spec"]["strategy"] == "FewestPods"
    assert after["edited"]["spec"]["precedence"] == 0
    assert after["same"] == before["same"]


def test_a_wrong_policy_fails_the_install_with_the_fix(release):
    with pytest.raises(SandboxError, match="add matchLabels or an In expression"):
        release.install(crds=NO_CRDS, policies={"greedy": {"adopt": True}})


def test_a_wrong_policy_fails_the_upgrade_and_leaves_the_old_one(cluster, release):
    release.install(crds=NO_CRDS, policies={"batch": {"strategy": "CPUFit"}})
    before = policies(cluster)

    with pytest.raises(SandboxError, match="CpuFit"):
        release.upgrade(crds=NO_CRDS, policies={"batch": {"strategy": "CpuFit"}})

    assert policies(cluster) == before


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"rescheduling": {"mod": "DryRun"}}, 'policies.x.rescheduling has no field "mod"'),
        ({"scorers": [{"nam": "Equal"}]}, r'policies.x.scorers\[\] has no field "nam"'),
    ],
)
def test_a_misspelt_field_of_a_policy_is_refused(spec, message):
    with pytest.raises(SandboxError, match=message):
        render(policies={"x": spec})


def test_an_upgrade_keeps_the_certificate_and_updates_the_crds(cluster, release, no_crds, tmp_path):
    newer = shutil.copytree(CHART, tmp_path / "moorage")
    crd = newer / "files/schedulingpolicies.yaml"
    crd.write_text(crd.read_text().replace("[spol]", "[spol, newer]"))
    release.install()
    tls = release.get("Secret", "-tls")["data"]

    release.upgrade(newer)

    [webhook] = release.get("MutatingWebhookConfiguration")["webhooks"]
    names = cluster.api.get("CustomResourceDefinition", CRDS[0])["spec"]["names"]
    assert release.get("Secret", "-tls")["data"] == tls
    assert webhook["clientConfig"]["caBundle"] == tls["ca.crt"]
    assert names["shortNames"] == ["spol", "newer"]


def test_the_webhook_adopts_with_the_charts_certificate_and_never_blocks(
    cluster, release, tmp_path
):
    release.install(crds=NO_CRDS, webhook={"excludeNamespaces": ["excluded"]})
    for name, data in release.get("Secret", "-tls")["data"].items():
        (tmp_path / name).write_bytes(base64.b64decode(data))
    # There is no pod network, so the Service is made to lead to this machine.
    port = free_port()
    local = {"type": "ExternalName", "externalName": "127.0.0.1"}
    cluster.api.patch("Service", release.NAME, {"spec": local})
    [webhook] = release.get("MutatingWebhookConfiguration")["webhooks"]
    webhook["clientConfig"]["service"]["port"] = port
    cluster.api.patch("MutatingWebhookConfiguration", release.NAME, {"webhooks": [webhook]})

    shop = cluster.within("shop").namespace
    spared = [cluster.within("excluded").namespace, cluster.namespace, "kube-system"]
    chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": [shop, *spared]}
    cluster.add(policy("adopt", adopt=True, namespaceSelector={"matchExpressions": [chosen]}))
    operator = cluster.start_operator(
        f"--webhook-address=127.0.0.1:{port}", f"--webhook-cert-dir={tmp_path}"
    )

    def scheduler_in(namespace):
        path = cluster.api.within(namespace).path("Pod")
        made = cluster.api.request("POST", path, pod("web", scheduler=""), dryRun="All")
        return made["spec"]["schedulerName"]

    wait_for(lambda: scheduler_in(shop) == "moorage", "a pod to be adopted")
    assert {scheduler_in(namespace) for namespace in spared} == {"default-scheduler"}
    operator.kill()
    assert scheduler_in(shop) == "default-scheduler"


def test_uninstalling_leaves_only_the_crds_and_their_objects(cluster, release, no_crds):
    ours = taint("moorage.dev/reserved")
    cluster.add(node("a", taints=[ours], annotations={"moorage.dev/claims": "[]"}))
    cluster.add(node("b", taints=[taint("theirs"), taint("moorage.dev/held")]))
    release.install()
    cluster.add(policy("mine"))

    def hook_pods():
        labels = "app.kubernetes.io/component=release"
        return cluster.api.items("Pod", labels=labels, fields="status.phase=Running")

    with ThreadPoolExecutor() as pool:
        uninstall = pool.submit(release.helm, "uninstall", "--timeout=45s")
        [hook] = wait_for(hook_pods, "the hook's pod to run")
        assert not cluster.api.find("Deployment", release.NAME)
        # Do what the pod's container would, under the pod's account.
        kubeconfig = release.kubeconfig(hook["spec"]["serviceAccountName"])
        done = cluster.moorage(*hook["spec"]["containers"][0]["args"], kubeconfig=kubeconfig)
        assert done.returncode == 0, done.stderr
        succeeded = {"metadata": {"annotations": {STATE: "Succeeded"}}}
        cluster.api.patch("Pod", hook["metadata"]["name"], succeeded)
        uninstall.result()

    def remains(kind):
        api, label = cluster.api.within(None), f"app.kubernetes.io/instance={release.NAME}"
        # Kubernetes 1.30 leaves `items` out of some empty lists.
        return api.request("GET", api.path(kind), labelSelector=label).get("items", [])

    left = [each for kind in {m["kind"] for m in render().values()} for each in remains(kind)]
    assert [each["metadata"]["name"] for each in left] == CRDS
    assert policies(cluster).keys() == {"mine"}
    assert cluster.taints() == {}
    assert [each["key"] for each in cluster.api.get("Node", "b")["spec"]["taints"]] == ["theirs"]
    assert "annotations" not in cluster.api.get("Node", "a")["metadata"]
