"""kubernetes-asyncio's loaders, which say where a cluster is and how to secure a connection to it.

Importing any part of the library imports every generated model, about 37 MiB that Python never gives back.
So the controller runs this file as a short-lived script, which is why it imports nothing else of ours.
"""

import asyncio
import json
import sys
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client import Configuration
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import KubeConfigLoader


async def load_user(cluster: dict[str, Any], user: dict[str, Any]) -> Configuration:
    document = {
        "current-context": "chosen",
        "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
        "clusters": [{"name": "chosen", "cluster": cluster}],
        "users": [{"name": "chosen", "user": user}],
    }
    loaded = Configuration()
    await KubeConfigLoader(document).load_and_set(loaded)
    return loaded


async def load_server(request: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `Server`, or an `error`, for a kubeconfig's sections or a service account's files."""
    try:
        if "cluster" in request:
            loaded = await load_user(request["cluster"], request["user"])
        else:
            InClusterConfigLoader(**request, try_refresh_token=False).load_and_set(loaded := Configuration())
        server = {
            "url": loaded.host,
            "proxy": loaded.proxy,
            "tls_name": loaded.tls_server_name,
            "verify": loaded.verify_ssl,
            "authority": loaded.ssl_ca_cert and _pem(loaded.ssl_ca_cert),
        }
        # What a kubeconfig embeds is now in temporary files, which go when this process ends.
        if loaded.cert_file and any(key.endswith("-data") for key in request["user"]):
            return server | {"certificate_and_key": _pem(loaded.cert_file, loaded.key_file)}
        return server | {"certificate_file": loaded.cert_file, "key_file": loaded.key_file}
    except (ConfigException, OSError) as error:
        return {"error": f"cannot load Kubernetes credentials: {error}"}
    except (AttributeError, KeyError, TypeError, ValueError):
        return {"error": "the kubeconfig holds a malformed address, certificate or user"}


def _pem(*paths: str | None) -> str:
    return "\n".join(Path(path).read_text("ascii", errors="ignore") for path in paths if path)


if __name__ == "__main__":
    print(json.dumps(asyncio.run(load_server(json.loads(sys.stdin.buffer.read())))))
