"""The one gate that every eviction passes."""

import logging
import time
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto
from http import HTTPStatus

from moorage.kube import pods
from moorage.kube.client import Client
from moorage.kube.errors import ApiError
from moorage.kube.events import Recorder
from moorage.model.pod import Pod
from moorage.placement.room.rights import Right
from moorage.placement.state import State
from moorage.scheduling import metrics

log = logging.getLogger(__name__)

_WINDOW = 60
_SPARE_SECONDS = 30  # how long a pod whose eviction was refused is left out of plans


@dataclass(frozen=True)
class Caps:
    evictions_per_minute: int = 60
    tainted_nodes_percent: int = 10


class Outcome(Enum):
    EVICTED = auto()
    REFUSED = auto()  # it surely did not happen
    UNCLEAR = auto()


class Gate:
    def __init__(self, client: Client, events: Recorder, state: State, per_minute: int) -> None:
        self._client = client
        self._events = events
        self._state = state
        self._recent = deque[float](maxlen=per_minute)
        self.per_minute = per_minute

    def opens_for(self, evictions: int) -> float:
        """When this many evictions will be within the cap. A larger plan needs a whole minute's."""
        too_many = len(self._recent) + min(evictions, self.per_minute) - self.per_minute
        return self._recent[too_many - 1] + _WINDOW if too_many > 0 else 0

    async def evict(self, victim: Pod, right: Right) -> Outcome:
        cap = right.rules.max_grace_period_seconds
        grace = cap if cap is not None and cap < victim.grace_seconds else None
        # Beforehand, as the watch may show the victim's end before the answer comes.
        self._state.evicted.add(victim.uid)
        try:
            await pods.evict(self._client, victim, grace)
        except ApiError as error:
            log.warning("Can't evict %s for %s: %s", victim, right.pod, error)
            return self._failed(victim, error)
        self._recent.append(time.time())
        log.info("Evicted %s from %s for %s", victim, victim.node, right.pod)
        metrics.EVICTIONS["evicted"].inc()
        note = f"Evicted from {victim.node} to make room for {right.pod}"
        self._events.record(victim, "Warning", "Preempted", "Preempting", note)
        return Outcome.EVICTED

    def _failed(self, victim: Pod, error: ApiError) -> Outcome:
        by_budget = "disruption budget" in str(error) or "PodDisruptionBudget" in str(error)
        gone = error.status == HTTPStatus.NOT_FOUND or (error.outdated and "UID" in str(error))
        if not gone:
            self._state.evicted.discard(victim.uid)
        if (error.transient and not by_budget) or (error.outdated and not gone):
            self._recent.append(time.time())
            metrics.EVICTIONS["error"].inc()
            return Outcome.UNCLEAR
        if self._state.cluster.ledger.get(victim.uid):
            self._state.unevictable[victim.uid] = time.time() + _SPARE_SECONDS
        metrics.EVICTIONS["refused"].inc()
        return Outcome.REFUSED
