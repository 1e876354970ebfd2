"""Makes Kopf fit for a scheduler: Moorage's own login, no writes, and no giving up."""

import asyncio
import itertools
from http import HTTPStatus
from typing import Any

import aiohttp
import kopf

from moorage.kube.client import USER_AGENT
from moorage.kube.credentials import Login

_RETRY_SECONDS = 1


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
            response = await send(request)
            if response.status == HTTPStatus.UNAUTHORIZED:
                await asyncio.sleep(_RETRY_SECONDS)  # Kopf would log in again with no pause
            elif response.status == HTTPStatus.NOT_FOUND:
                # Kopf stops when a CRD is gone, but it outwaits a server that is down.
                response.close()
                raise aiohttp.ClientConnectionError(f"{request.url.path} is not served")
            return response

        session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=credentials.tls),
            headers={"User-Agent": USER_AGENT},
            proxy=credentials.proxy,
            middlewares=[authorize],
        )
        return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)


def configure(settings: kopf.OperatorSettings) -> None:
    settings.posting.enabled = False
    # Kopf's rescan can miss a CRD that is made again, and would then never watch it.
    settings.scanning.disabled = True
    # Kopf strips its finalizer wherever it finds one, and other operators use the default name.
    settings.persistence.finalizer = "moorage.dev/unused"
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.queueing.idle_timeout = 0.1
    settings.queueing.exit_timeout = 0.1
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
    settings.networking.connect_timeout = 5
    settings.watching.connect_timeout = 5
