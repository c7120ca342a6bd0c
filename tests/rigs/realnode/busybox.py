"""The node's one built-in image, made from the machine's static busybox."""

import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping

from tests.rigs.realnode.isolation import BUSYBOX

IMAGE = "localhost/busybox:sandbox"


def image_archive() -> bytes:
    """In the format of `docker save`. By default it sleeps, and so serves as each pod's pause container."""
    layer = _tar({"bin/busybox": BUSYBOX.read_bytes()})
    config = {
        "os": "linux",
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "config": {"Entrypoint": ["/bin/busybox"], "Cmd": ["sleep", "inf"], "Env": ["PATH=/bin"]},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{hashlib.sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [IMAGE], "Layers": ["layer.tar"]}]
    documents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    return _tar({"layer.tar": layer, **documents})


def _tar(files: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            archive.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()
