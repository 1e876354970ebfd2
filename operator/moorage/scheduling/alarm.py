"""Lets a loop sleep until it is needed."""

import asyncio
import time
from contextlib import suppress


class Alarm:
    def __init__(self) -> None:
        self._rung = asyncio.Event()

    def ring(self) -> None:
        self._rung.set()

    async def wait(self, until: float | None = None) -> None:
        """Return once it has rung since the last wait, or at the given time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(None if until is None else until - time.time()):
                await self._rung.wait()
        self._rung.clear()
