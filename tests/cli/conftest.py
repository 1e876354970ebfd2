import pytest

from tests.support import wait_for


@pytest.fixture
def reader(cluster):
    """The kubeconfig of an account that has only the chart's role for the read-only commands."""
    account = f"{cluster.namespace}:default"
    role = "--clusterrole=moorage-reader", f"--serviceaccount={account}"
    cluster.kubectl("create", "clusterrolebinding", cluster.namespace, *role)
    wait_for(lambda: cluster.api.find("ServiceAccount", "default"), "the default account")
    token = cluster.sandbox.token(cluster.namespace, "default")
    yield cluster.sandbox.write_kubeconfig(token=token, namespace=cluster.namespace)
    cluster.api.delete("ClusterRoleBinding", cluster.namespace)
