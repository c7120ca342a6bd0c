"""The parts of kubernetes-asyncio that we use, without the rest.

Its packages import every generated API and model, which is a third of the controller's memory and none of
which we need. So those packages' `__init__` files are put off until something asks for a name that only
they define. The whole library still works in the same process.
"""

import importlib
import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

__all__ = [
    "ConfigException",
    "Configuration",
    "InClusterConfigLoader",
    "KubeConfigLoader",
    "RESTClientObject",
]


def _put_off(name: str, submodules: Mapping[str, str]) -> None:
    """`submodules` says where to find the names that should not set off the package's `__init__`."""
    spec = None if name in sys.modules else importlib.util.find_spec(name)
    if spec is None or spec.loader is None:
        return
    loader, package = spec.loader, importlib.util.module_from_spec(spec)

    def find(attribute: str) -> Any:
        if attribute in submodules:
            return getattr(importlib.import_module(f"{name}.{submodules[attribute]}"), attribute)
        if importlib.util.find_spec(f"{name}.{attribute}"):
            return importlib.import_module(f"{name}.{attribute}")
        del vars(package)["__getattr__"]
        loader.exec_module(package)
        return getattr(package, attribute)

    vars(package)["__getattr__"] = find
    sys.modules[name] = package
    if "." in name:
        parent, _, child = name.rpartition(".")
        setattr(sys.modules[parent], child, package)


_put_off("kubernetes_asyncio", {})
_put_off("kubernetes_asyncio.client", {"ApiClient": "api_client", "Configuration": "configuration"})
_put_off("kubernetes_asyncio.client.models", {})

# ruff: noqa: E402
from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.client.rest import RESTClientObject
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import KubeConfigLoader
