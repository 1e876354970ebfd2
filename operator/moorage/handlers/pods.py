"""Offers each unscheduled pod to the queue when it is created or updated."""

import time
from typing import Any

import kopf

from moorage.scheduling.leadership import Leadership


def register(registry: kopf.OperatorRegistry, leadership: Leadership) -> None:
    # on.event, since on.create and on.update would annotate every pod that they see.
    @kopf.on.event("", "v1", "pods", registry=registry)
    async def offer(event: kopf.RawEvent, uid: str | None, **_: Any) -> None:
        if leadership.term and uid and event["type"] != "DELETED":
            leadership.term.intake.offer(uid, time.time())


def configure(settings: kopf.OperatorSettings) -> None:
    settings.watching.field_selectors["", "v1", "pods"] = "spec.nodeName="
