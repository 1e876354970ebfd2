"""The account that the chart gives the operator, with its rights and the limits on them."""

from functools import cache
from pathlib import Path

import yaml

from moorage.sandbox import helm

ROOT = Path(__file__).parents[2]
NAMESPACE = ACCOUNT = "moorage"

_KINDS = {
    "ServiceAccount",
    "ClusterRole",
    "ClusterRoleBinding",
    "Role",
    "RoleBinding",
    "ValidatingAdmissionPolicy",
    "ValidatingAdmissionPolicyBinding",
}


@cache
def rights(*settings):
    """Those of the chart's manifests, rendered with settings such as "rbac.evictPods=false"."""
    flags = [f"--namespace={NAMESPACE}", "--no-hooks", *(f"--set={each}" for each in settings)]
    rendered = yaml.safe_load_all(helm("template", ACCOUNT, ROOT / "helm/moorage", *flags))
    return [manifest for manifest in rendered if manifest and manifest["kind"] in _KINDS]
