"""Waiting on conditions, so that nothing has to guess how long to sleep."""

import time
from collections.abc import Callable
from typing import TypeVar

from moorage.sandbox.errors import SandboxError

T = TypeVar("T")


def wait_for(condition: Callable[[], T | None], what: str, *, timeout: float = 30) -> T:
    """Return the condition's first truthy value. `what` completes "waiting for ..."."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise SandboxError(f"Gave up after {timeout:g} s of waiting for {what}.")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.25)
    return value
