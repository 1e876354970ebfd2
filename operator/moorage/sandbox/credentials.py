"""The throwaway keys, certificates and kubeconfigs of one sandbox."""

import base64
import json
import secrets
import time
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.utils import decode_dss_signature

# The API server honours a token for this long after it has expired.
_EXPIRY_LEEWAY_SECONDS = 60


class Credentials:
    """Writes, into a private directory, all that the API server and its clients need.

    `certificate` is self-signed for loopback, so it is its own authority. It also serves anything
    else that the API server or its clients must trust, such as a webhook or a proxy.
    """

    ISSUER = "https://kubernetes.default.svc"

    def __init__(self, directory: Path) -> None:
        self.certificate = directory / "tls.crt"
        self.key = directory / "tls.key"
        self.service_account_key = directory / "service-accounts.key"
        self.token_file = directory / "tokens.csv"
        self.admin_token = secrets.token_hex(16)

        self.certificate.write_bytes(_self_signed(_write_key(self.key)))
        self._signer = _write_key(self.service_account_key)
        self.token_file.write_text(f"{self.admin_token},admin,admin,system:masters\n")

    def write_kubeconfig(self, path: Path, server: str, token: str, namespace: str) -> Path:
        cluster = {"server": server, "certificate-authority": str(self.certificate)}
        context = {"cluster": "sandbox", "user": "sandbox", "namespace": namespace}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": "sandbox", "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": context}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def sign_token(self, namespace: str, account: str, uid: str, seconds: int) -> str:
        """Sign a service account's token here, as the API server issues none under ten minutes."""
        now = int(time.time())
        identity = {"namespace": namespace, "serviceaccount": {"name": account, "uid": uid}}
        claims = {
            "iss": self.ISSUER,
            "aud": [self.ISSUER],
            "sub": f"system:serviceaccount:{namespace}:{account}",
            "exp": now + seconds - _EXPIRY_LEEWAY_SECONDS,
            "kubernetes.io": identity,
        }
        body = b".".join(_base64(json.dumps(part).encode()) for part in ({"alg": "ES256"}, claims))
        r, s = decode_dss_signature(self._signer.sign(body, ec.ECDSA(hashes.SHA256())))
        return b".".join([body, _base64(r.to_bytes(32) + s.to_bytes(32))]).decode()


def _base64(data: bytes) -> bytes:
    return base64.urlsafe_b64encode(data).rstrip(b"=")


def _write_key(path: Path) -> ec.EllipticCurvePrivateKey:
    key = ec.generate_private_key(ec.SECP256R1())
    path.write_bytes(
        key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    return key


def _self_signed(key: ec.EllipticCurvePrivateKey) -> bytes:
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "moorage-sandbox")])
    hosts = [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .issuer_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(hours=1))
        .not_valid_after(now + timedelta(days=365))
        .add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        .sign(key, hashes.SHA256())
        .public_bytes(serialization.Encoding.PEM)
    )
