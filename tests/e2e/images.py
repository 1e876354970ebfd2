"""The images of the end-to-end test, built with no registry."""

import shutil
import ssl
import subprocess
from pathlib import Path

from tests.support import ROOT

IDLE = "localhost/idle:1"
_BASE = "localhost/base:1"


def build(folder: Path, version: str) -> None:
    """Leave an archive in `folder` for Moorage's image, and one for an image that only sleeps."""

    def buildah(*args):
        store = [f"--root={folder}/store", f"--runroot={folder}/run", "--storage-driver=vfs"]
        subprocess.run(["buildah", *store, *args], check=True)

    def bud(tag, context, *flags):
        buildah("bud", "--isolation=chroot", "--pull-never", f"--tag={tag}", *flags, context)

    bud(IDLE, _idle(folder / "idle"))
    bud(_BASE, _base(folder / "base"))
    moorage = f"localhost/moorage:{version}"
    bud(moorage, ROOT, f"--build-arg=BASE={_BASE}")
    for name, tag in {"idle": IDLE, "moorage": moorage}.items():
        buildah("push", tag, f"docker-archive:{folder}/{name}.tar:{tag}")


def _idle(context):
    context.mkdir()
    shutil.copy(shutil.which("busybox"), context)
    recipe = 'FROM scratch\nCOPY busybox /\nENTRYPOINT ["/busybox", "sleep", "86400"]\n'
    (context / "Dockerfile").write_text(recipe)
    return context


def _base(context):
    """Debian with its own Python stands in for the Dockerfile's default base."""
    root = context / "root"
    context.mkdir()
    debootstrap = ["debootstrap", "--variant=minbase", "--include=python3-venv", "bookworm", root]
    subprocess.run(["unshare", "--mount", *debootstrap], check=True, stdout=subprocess.DEVNULL)
    for unwanted in ("dev", "var/cache/apt", "var/lib/apt/lists"):
        shutil.rmtree(root / unwanted)
    # pip trusts what this machine trusts, so that it can use the same mirror or proxy.
    shutil.copy(ssl.get_default_verify_paths().cafile, root / "etc/trusted.pem")
    (context / "Dockerfile").write_text(
        "FROM scratch\nCOPY root /\nENV PIP_CERT=/etc/trusted.pem\n"
    )
    return context
