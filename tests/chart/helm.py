"""The chart, rendered or installed for real."""

import json

import yaml

from moorage.sandbox import helm
from tests.support import ROOT

CHART = ROOT / "helm/moorage"


def render(**values):
    """The manifests of a release named moorage, by "Kind/name"."""
    text = helm("template", "moorage", CHART, "-n", "moorage", "-f", "-", stdin=json.dumps(values))
    manifests = filter(None, yaml.safe_load_all(text))
    return {f"{each['kind']}/{each['metadata']['name']}": each for each in manifests}


class Release:
    """A release in the test's namespace. Its name keeps it apart from the harness's own rights."""

    NAME = "moorage-trial"

    def __init__(self, cluster):
        self._cluster = cluster

    def helm(self, verb, *args, stdin=""):
        kubeconfig = self._cluster.kubeconfig
        return helm(verb, self.NAME, *args, kubeconfig=kubeconfig, stdin=stdin)

    def install(self, **values):
        return self.helm("install", CHART, "-f", "-", stdin=json.dumps(values))

    def upgrade(self, chart=CHART, **values):
        return self.helm("upgrade", chart, "--reset-values", "-f", "-", stdin=json.dumps(values))

    def get(self, kind, suffix=""):
        return self._cluster.api.get(kind, self.NAME + suffix)

    def kubeconfig(self, account):
        sandbox = self._cluster.sandbox
        return sandbox.write_kubeconfig(token=sandbox.token(self._cluster.namespace, account))
