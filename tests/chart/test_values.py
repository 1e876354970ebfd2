"""What the chart renders for its values, and which values it refuses."""

import json
import re

import pytest
import yaml

from moorage.sandbox import SandboxError, helm
from tests.chart.helm import CHART, render
from tests.support import ROOT

DIGEST = "sha256:" + "0" * 64


def container(manifests):
    return manifests["Deployment/moorage"]["spec"]["template"]["spec"]["containers"][0]


def test_helm_lint_passes():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


def test_the_chart_has_the_packages_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    [version] = re.findall(r'^version = "(.*)"', (ROOT / "pyproject.toml").read_text(), re.M)

    assert chart["version"] == chart["appVersion"] == version
    assert container(render())["image"] == f"localhost/moorage:{version}"


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"replicas": 3}, "replicas"),
        ({"rbac": {"evictPod": False}}, "evictPod"),
        ({"rbac": {"evictPods": "false"}}, "evictPods"),
        ({"log": {"format": "yaml"}}, "format"),
        ({"limits": {"taintedNodesPercent": 101}}, "taintedNodesPercent"),
        ({"webhook": {"port": 443}}, "port"),
        ({"image": {"digest": "latest"}}, "digest"),
        ({"lease": {"namespace": "kube-system/moorage"}}, "namespace"),
        ({"policies": [{"name": "batch"}]}, "policies"),
        ({"policies": {"Batch Jobs": {}}}, "Batch Jobs"),
    ],
    ids=str,
)
def test_a_wrong_value_is_named(values, named):
    with pytest.raises(SandboxError, match=f"(?s)schema.*{named}"):
        render(**values)


def test_a_parent_chart_may_pass_globals():
    assert render(**{"global": {"team": "platform"}}).keys() == render().keys()


def test_values_reach_the_command_line():
    manifests = render(
        image={"repository": "example.com/moorage", "tag": "unused", "digest": DIGEST},
        lease={"namespace": "tools", "name": "scheduler"},
        limits={"evictionsPerMinute": 1_000_000, "taintedNodesPercent": 25},
        log={"format": "json", "level": "debug"},
        metrics={"port": 9090},
        webhook={"enabled": False},
    )

    assert container(manifests)["image"] == f"example.com/moorage@{DIGEST}"
    assert container(manifests)["args"] == [
        "run",
        "--lease=tools/scheduler",
        "--http-address=:9090",
        "--max-evictions-per-minute=1000000",
        "--max-tainted-nodes-percent=25",
        "--log-format=json",
        "--log-level=debug",
    ]
    assert manifests["Role/moorage-lease"]["metadata"]["namespace"] == "tools"


@pytest.mark.parametrize(
    ("values", "kinds"),
    [
        ({"replicaCount": 1}, "PodDisruptionBudget"),
        ({"priorityClassName": "system-cluster-critical"}, "PriorityClass"),
        ({"crds": {"enabled": False}}, "CustomResourceDefinition"),
        ({"webhook": {"enabled": False}}, "MutatingWebhookConfiguration Secret"),
        ({"webhook": {"certManager": {"enabled": True}}}, "Secret"),
        ({"uninstallHook": {"enabled": False}}, "Job"),
        ({"rbac": {"patchNodes": False}}, "Job"),
        ({"rbac": {"create": False}}, "ClusterRole ClusterRoleBinding Role RoleBinding Job"),
        (
            {"admissionPolicy": {"enabled": False}},
            "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
        ),
    ],
    ids=str,
)
def test_a_switch_drops_its_kinds(values, kinds):
    before, after = ({each["kind"] for each in m.values()} for m in (render(), render(**values)))

    assert before - after == set(kinds.split())


@pytest.mark.parametrize("issuer", [{}, {"kind": "ClusterIssuer", "name": "internal"}], ids=str)
def test_cert_manager_can_supply_the_certificate(issuer):
    manifests = render(webhook={"certManager": {"enabled": True, "issuerRef": issuer}})
    certificate = manifests["Certificate/moorage"]["spec"]
    configuration = manifests["MutatingWebhookConfiguration/moorage"]
    [volume] = manifests["Deployment/moorage"]["spec"]["template"]["spec"]["volumes"]

    assert certificate["dnsNames"] == ["moorage.moorage.svc"]
    assert certificate["secretName"] == volume["secret"]["secretName"]
    assert certificate["issuerRef"] == (issuer or {"kind": "Issuer", "name": "moorage"})
    assert ("Issuer/moorage" in manifests) == (not issuer)
    assert configuration["metadata"]["annotations"] == {
        "cert-manager.io/inject-ca-from": "moorage/moorage"
    }
    assert "caBundle" not in configuration["webhooks"][0]["clientConfig"]


def test_the_service_monitor_finds_the_metrics():
    manifests = render(metrics={"serviceMonitor": {"enabled": True, "labels": {"team": "a"}}})
    monitor, service = manifests["ServiceMonitor/moorage"], manifests["Service/moorage"]
    [endpoint] = monitor["spec"]["endpoints"]

    assert monitor["metadata"]["labels"]["team"] == "a"
    assert monitor["spec"]["selector"]["matchLabels"].items() <= (
        service["metadata"]["labels"].items()
    )
    assert endpoint["port"] in [port["name"] for port in service["spec"]["ports"]]


def test_the_alerts_reach_prometheus_untouched_by_helm():
    rule = render(metrics={"prometheusRule": {"enabled": True}})["PrometheusRule/moorage"]

    assert rule["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert "{{ $labels.resource }}" in json.dumps(rule)
