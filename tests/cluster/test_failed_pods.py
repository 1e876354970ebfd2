"""`failedPods: Delete`."""

import json
from datetime import datetime
from itertools import pairwise

from tests.support import STATE, deployment, job, node, pod, policy, wait_for

FAIL = {"metadata": {"annotations": {STATE: "Failed"}}}


def test_only_pods_that_will_be_replaced_are_deleted_and_ever_more_slowly(cluster):
    def fail(app):
        cluster.wait_until_running(app, 1)
        [victim] = cluster.pods(app)
        cluster.api.patch("Pod", victim["metadata"]["name"], FAIL)
        return victim["metadata"]

    def deletions():
        events = cluster.api.items("Event", fields="reason=DeletedFailedPod")
        return sorted(datetime.fromisoformat(each["eventTime"]).timestamp() for each in events)

    tidy = {"tidy": "yes"}
    cluster.add(node("a"), policy("tidy", podSelector={"matchLabels": tidy}, failedPods="Delete"))
    cluster.add(deployment("web", labels=tidy), deployment("ungoverned"))
    cluster.add(job("batch", labels=tidy), pod("bare", labels=tidy | {"app": "bare"}))
    operator = cluster.start_operator(proxy=True)
    kept = {fail(app)["name"] for app in ("ungoverned", "batch", "bare")}

    deleted = []
    for _ in range(3):
        deleted.append(fail("web"))
        cluster.wait_until_gone(deleted[-1]["name"])

    sent = [json.loads(each.body) for each in cluster.proxy.seen("DELETE .*/pods/")]
    assert [each["preconditions"]["uid"] for each in sent] == [each["uid"] for each in deleted]
    failed = cluster.api.items("Pod", fields="status.phase=Failed")
    assert {each["metadata"]["name"] for each in failed} == kept

    why = "container main exited with 1 (Error)"
    assert why in cluster.wait_for_event("DeletedFailedPod", deleted[0]["name"])
    assert f"{deleted[0]['name']}, which failed on a: {why}" in operator.log
    wait_for(lambda: len(deletions()) == 3, "an Event for each deletion")
    first, second = (later - earlier for earlier, later in pairwise(deletions()))
    assert first >= 1
    assert second >= 2
