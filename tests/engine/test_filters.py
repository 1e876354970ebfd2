"""The hard rules about nodes and neighbours. tests/differential mixes them at random."""

import pytest

from tests.engine.builders import World, merged, namespace
from tests.support import (
    HOSTNAME,
    ZONE,
    anti_affinity,
    container,
    node,
    pod,
    policy,
    spread,
    taint,
)

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def fits(world, manifest):
    return "".join(world.names(world.decide(manifest).verdict.feasible))


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": values}


def on(name, app, space="default", **options):
    labels = {"app": app, **options.pop("labels", {})}
    manifest = pod(f"{app}-on-{name}", labels=labels, nodeName=name, **options)
    return merged(manifest, {"metadata": {"namespace": space}})


def zoned():
    """Node d is in no zone."""
    return node("a", zone="east"), node("b", zone="east"), node("c", zone="west"), node("d")


@pytest.mark.parametrize(
    ("tolerations", "nodes"),
    [
        ([], "ad"),
        ([{"key": "gpu", "value": "yes"}], "abd"),
        ([{"key": "gpu", "value": "no"}], "ad"),
        ([{"key": "gpu", "operator": "Exists", "effect": "NoExecute"}], "ad"),
        ([{"operator": "Exists", "effect": "NoExecute"}], "acd"),
        ([{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}], "ade"),
        ([{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}], "adf"),
        ([{"operator": "Exists"}], "abcdef"),
    ],
)
def test_taints_cordons_and_readiness(tolerations, nodes):
    world = World(
        node("a"),
        node("b", taints=[taint("gpu", "yes")]),
        node("c", taints=[taint("draining", effect="NoExecute")]),
        node("d", taints=[taint("spot", effect="PreferNoSchedule")]),
        node("e", unschedulable=True),
        node("f", ready=False),
    )

    assert fits(world, pod("web", tolerations=tolerations)) == nodes


def term(*expressions, names=()):
    fields = [expression("metadata.name", operator, name) for operator, name in names]
    return {"matchExpressions": expressions, "matchFields": fields}


@pytest.mark.parametrize(
    ("terms", "nodes"),
    [
        ([term(expression("cores", "In", "2", "16"))], "ab"),
        ([term(expression("cores", "NotIn", "2"))], "bcd"),
        ([term(expression("cores", "Exists"))], "abc"),
        ([term(expression("cores", "DoesNotExist"))], "d"),
        ([term(expression("cores", "Gt", "2"))], "b"),
        ([term(expression("cores", "Lt", "16"))], "a"),
        ([term(expression("cores", "Exists"), names=[("NotIn", "a")])], "bc"),
        ([term(names=[("In", "d")]), term(expression("cores", "In", "2"))], "ad"),
        ([term()], ""),
    ],
)
def test_node_affinity(terms, nodes):
    cores = {"a": "2", "b": "16", "c": "many"}
    world = World(*(node(name, labels={"cores": n}) for name, n in cores.items()), node("d"))
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}

    assert fits(world, pod("web", affinity=affinity)) == nodes


def test_the_pods_and_the_policys_node_selectors_both_hold():
    not_a = {"matchExpressions": [expression(HOSTNAME, "NotIn", "a")]}
    world = World(*zoned(), policy("all", nodeSelector=not_a))

    assert fits(world, pod("web", nodeSelector={ZONE: "east"})) == "b"


@pytest.mark.parametrize(
    ("held", "wanted", "free"),
    [
        ({}, {}, False),
        ({}, {"hostPort": 81}, True),
        ({}, {"protocol": "UDP"}, True),
        ({}, {"hostIP": "10.0.0.1"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, False),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, True),
        ({"hostPort": 0}, {"hostPort": 0}, True),
    ],
)
def test_host_ports(held, wanted, free):
    def listening(port):
        return [container(ports=[{"containerPort": 80, "hostPort": 80} | port])]

    world = World(node("a"), pod("old", containers=listening(held), nodeName="a"))

    assert fits(world, pod("new", containers=listening(wanted))) == "a" * free


def rule(kind, app="db", key=ZONE, **fields):
    stated = {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key, **fields}
    return {kind: {REQUIRED: [stated]}}


TEAM = {"matchLabels": {"team": "data"}}
AFFINITIES = {
    "near, by zone": (rule("podAffinity"), "ab"),
    "near, by host": (rule("podAffinity", key=HOSTNAME), "a"),
    "near nobody": (rule("podAffinity", "absent"), ""),
    "the first of its series": (rule("podAffinity", "web"), "abc"),
    "apart, by zone": (rule("podAntiAffinity"), "cd"),
    "apart, by host": (rule("podAntiAffinity", key=HOSTNAME), "bcd"),
    "in a named namespace": (rule("podAffinity", namespaces=["data"]), "c"),
    "in a selected namespace": (rule("podAffinity", namespaceSelector=TEAM), "c"),
    "in every namespace": (rule("podAntiAffinity", namespaceSelector={}), "d"),
    "with no selector": (rule("podAntiAffinity", labelSelector=None), "abcd"),
    "of its own revision": (rule("podAntiAffinity", matchLabelKeys=["revision"]), "abcd"),
    "of other revisions": (rule("podAntiAffinity", mismatchLabelKeys=["revision"]), "cd"),
}


@pytest.mark.parametrize(("affinity", "nodes"), AFFINITIES.values(), ids=AFFINITIES)
def test_pod_affinity(affinity, nodes):
    world = World(*zoned(), namespace("data", {"team": "data"}))
    world.put(on("a", "db", labels={"revision": "1"}), on("c", "db", "data"))

    new = pod("web", labels={"app": "web", "revision": "2"}, affinity=affinity)

    assert fits(world, new) == nodes


def test_a_running_pods_anti_affinity_holds_too():
    world = World(*zoned(), on("a", "db", affinity=anti_affinity("web", ZONE)))

    assert fits(world, pod("web", labels={"app": "web"})) == "cd"
    assert fits(world, pod("api", labels={"app": "api"})) == "abcd"


def test_a_pod_that_is_only_booked_counts():
    world = World(*zoned())
    options = {"labels": {"app": "web"}, "affinity": anti_affinity("web")}

    nodes = [world.schedule(pod(f"web-{n}", **options), confirm=False).node for n in range(5)]

    assert (sorted(nodes[:4]), nodes[4]) == (list("abcd"), None)


SPREADS = {
    "to the emptier zone": ({}, {}, "c"),
    "a wider skew": ({"maxSkew": 2}, {}, "abc"),
    "by host": ({"topologyKey": HOSTNAME}, {}, "bcd"),
    "a soft one": ({"whenUnsatisfiable": "ScheduleAnyway"}, {}, "abcd"),
    "a pod that isn't one of them": ({}, {"labels": {"app": "other"}}, "abc"),
    "of its own revision": ({"matchLabelKeys": ["revision"]}, {}, "abc"),
    "only the zones that it may use": ({}, {"nodeSelector": {ZONE: "east"}}, "ab"),
    "all zones": ({"nodeAffinityPolicy": "Ignore"}, {"nodeSelector": {ZONE: "east"}}, ""),
    "too few zones": ({"minDomains": 2}, {"nodeSelector": {ZONE: "east"}}, ""),
}


@pytest.mark.parametrize(("fields", "options", "nodes"), SPREADS.values(), ids=SPREADS)
def test_topology_spread(fields, options, nodes):
    world = World(*zoned(), namespace("other"), on("a", "web", labels={"revision": "1"}))
    world.put(on("c", "web", "other"), on("c", "web"))
    world.terminate("web-on-c")
    options = {"labels": {"app": "web", "revision": "2"}, **options}

    new = pod("web", topologySpreadConstraints=[spread("web", **fields)], **options)

    assert fits(world, new) == nodes


def test_a_zone_that_the_policy_rules_out_blocks_no_other():
    east = policy("east", nodeSelector={"matchLabels": {ZONE: "east"}})
    world = World(*zoned(), east, on("a", "web"))

    new = pod("web", labels={"app": "web"}, topologySpreadConstraints=[spread("web")])

    assert fits(world, new) == "ab"


@pytest.mark.parametrize(
    ("name", "nodes"),
    [("NodeUnschedulable", "b"), ("InterPodAffinity", "a"), ("NodeResourcesFit", "")],
)
def test_a_policy_can_disable_a_filter_unless_the_kubelet_checks_it(name, nodes):
    world = World(node("a"), on("a", "db"), node("b", unschedulable=True), node("c", cpu="1"))
    world.put(policy("lax", filters={"disabled": [name]}))

    assert fits(world, pod("web", cpu="2", affinity=anti_affinity("db"))) == nodes


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ({"resourceClaims": [{"name": "gpu"}]}, "Moorage does not support spec.resourceClaims"),
        ({"schedulingGates": [{"name": "quota"}]}, "the pod has scheduling gates"),
        ({"cpu": "lots"}, "Moorage can't read the pod: 'lots' is not an amount of cpu"),
    ],
)
def test_what_moorage_cannot_judge_is_named(spec, reason):
    decision = World(node("a")).decide(pod("web", **spec))

    assert decision.node is None
    assert decision.message().startswith(f"0/1 nodes are available: {reason}")


def test_what_cannot_be_read_closes_only_its_own_node():
    world = World(node("a"), node("b", cpu="lots"), node("c"), pod("odd", cpu="x", nodeName="c"))
    assert fits(world, pod("web")) == "a"

    world.delete("Pod", "odd")
    world.put(node("b"))
    assert fits(world, pod("web")) == "abc"


def test_the_message_counts_each_node_under_its_first_failing_filter():
    world = World(node("a", cpu="1", memory="1Gi"), node("b", cpu="1"))
    world.put(node("c", cpu="1", taints=[taint("gpu")]))

    assert world.decide(pod("web", cpu="2", memory="2Gi")).message() == (
        "0/3 nodes are available: "
        "1 Insufficient memory, 1 node(s) had untolerated taint(s), 2 Insufficient cpu."
    )
