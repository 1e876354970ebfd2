"""Finds the cluster and the credentials for it, and keeps them fresh."""

import asyncio
import logging
import os
import ssl
import time
from dataclasses import dataclass
from functools import lru_cache

from kubernetes.client.configuration import Configuration
from kubernetes.config import incluster_config, kube_config
from kubernetes.config.config_exception import ConfigException

from moorage.kube.errors import SetupError

log = logging.getLogger(__name__)

_RELOAD_SECONDS = 60


@dataclass(frozen=True)
class Credentials:
    server: str
    headers: dict[str, str]
    tls: ssl.SSLContext
    tls_server_name: str | None
    proxy: str | None


class Login:
    """As kubectl chooses: the flags, then KUBECONFIG, then the pod's account, then ~/.kube."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._path = kubeconfig or os.environ.get("KUBECONFIG")
        self._in_cluster = "KUBERNETES_SERVICE_HOST" in os.environ and not (self._path or context)
        self._context = context
        self._reloading = asyncio.Lock()
        self.namespace = "default"
        try:
            if not self._in_cluster:
                self._pin_context()
            self.credentials = self._load()
        except Exception as error:  # the loader raises whatever a malformed file leads it to
            source = "the service account" if self._in_cluster else self._path or "~/.kube/config"
            cause = " ".join(str(error).split())
            advice = "Point KUBECONFIG or --kubeconfig at a cluster."
            raise SetupError(
                f"Can't log in with {source}: {cause.rstrip('.')}. {advice}"
            ) from error
        self._loaded = time.monotonic()

    async def current(self, rejected: Credentials | None = None) -> Credentials:
        """The credentials, loaded again if they are a minute old or have just been rejected."""
        if self._stale(rejected):
            async with self._reloading:
                if self._stale(rejected):
                    try:
                        self.credentials = await asyncio.to_thread(self._load)
                    except Exception as error:  # the old ones may still be good
                        log.warning("Can't reload the credentials: %s", error)
                    self._loaded = time.monotonic()
        return self.credentials

    def _stale(self, rejected: Credentials | None) -> bool:
        age = time.monotonic() - self._loaded
        return age > _RELOAD_SECONDS or (rejected is self.credentials and age > 1)

    def _pin_context(self) -> None:
        """A later `kubectl config use-context` must not move Moorage to another cluster."""
        config = kube_config.KubeConfigMerger(self._path or "~/.kube/config").config
        if config is None:
            raise ConfigException("there is no such file")
        current = kube_config.KubeConfigLoader(config, self._context).current_context
        self._context = current["name"]
        self.namespace = current["context"].get("namespace") or self.namespace

    def _load(self) -> Credentials:
        config = Configuration()
        config.host = ""  # or else it would be http://localhost
        if self._in_cluster:
            incluster_config.load_incluster_config(config)
        else:
            kube_config.load_kube_config(self._path, self._context, config, persist_config=False)
        if not config.host:
            raise ConfigException("its context names no server")
        token = config.api_key.get("BearerToken")
        return Credentials(
            server=config.host.rstrip("/"),
            headers={"Authorization": token} if token else {},
            tls=_tls(config.ssl_ca_cert, config.cert_file, config.key_file, config.verify_ssl),
            tls_server_name=config.tls_server_name,
            proxy=config.proxy,
        )


@lru_cache(maxsize=4)  # connections are pooled by context, so an unchanged one must be the same
def _tls(ca: str | None, cert: str | None, key: str | None, verify: bool) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # older clusters' CAs don't meet it
    if cert:
        context.load_cert_chain(cert, key)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
