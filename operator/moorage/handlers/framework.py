"""Makes Kopf fit for a scheduler: Moorage's own login, no writes, and no giving up."""

import itertools
from typing import Any

import aiohttp
import kopf

from moorage.kube.client import USER_AGENT
from moorage.kube.credentials import Login


class _NoDiffBase(kopf.DiffBaseStorage):
    """Only change handlers need a diff, and Kopf would copy each pod to make one."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def register(registry: kopf.OperatorRegistry, login: Login) -> None:
    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        # Kopf asks again only after a 401.
        credentials = await login.current(rejected=login.credentials)

        async def authorize(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.headers.update((await login.current()).headers)
            request.server_hostname = credentials.tls_server_name
            return await send(request)

        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=credentials.tls),
            headers={"User-Agent": USER_AGENT},
            proxy=credentials.proxy,
            middlewares=[authorize],
        )
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)


def configure(settings: kopf.OperatorSettings) -> None:
    settings.posting.enabled = False
    # Kopf strips its finalizer wherever it finds one, and other operators use the default name.
    settings.persistence.finalizer = "moorage.dev/unused"
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.queueing.idle_timeout = 0.1
    settings.queueing.exit_timeout = 0.1
    settings.networking.error_backoffs = itertools.repeat(1)
    settings.networking.connect_timeout = 5
    settings.watching.connect_timeout = 5
