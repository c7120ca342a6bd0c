"""Finds the cluster and who we are to it: a kubeconfig, else the pod's service account."""

import base64
import ipaddress
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kubernetes_asyncio.client.configuration import Configuration
from kubernetes_asyncio.config import ConfigException
from kubernetes_asyncio.config.incluster_config import InClusterConfigLoader
from kubernetes_asyncio.config.kube_config import KubeConfigLoader
from yarl import URL

from autoscaler.kube.auth.identity import Identity, Proof, ProofSource, bearer, exec_plugin, token_file
from autoscaler.kube.auth.kubeconfig import read_context
from autoscaler.kube.auth.oidc import id_token
from autoscaler.kube.errors import CredentialsError

_EXEC_EXTENSION = "client.authentication.k8s.io/exec"


@dataclass(frozen=True)
class Credentials:
    """A cluster's address, and who we are to it."""

    configuration: Configuration = field(repr=False)
    identity: Identity
    namespace: str
    headers: tuple[tuple[str, str], ...] = ()


async def load_credentials(
    kubeconfig: str | Path | None, context: str | None, environ: Mapping[str, str], service_account: Path
) -> Credentials:
    paths = _kubeconfig_paths(kubeconfig, environ)
    try:
        if paths:
            credentials = await _from_kubeconfig(paths, context, environ)
        elif context is None and environ.get("KUBERNETES_SERVICE_HOST"):
            credentials = _in_cluster(service_account, environ)
        else:
            raise CredentialsError("no kubeconfig found: pass --kubeconfig, or set KUBECONFIG")
        configuration = credentials.configuration
        configuration.proxy = configuration.proxy or proxy_for(URL(str(configuration.host)), environ)
        _check_proxy(configuration.proxy)
    except (ConfigException, OSError) as error:
        raise CredentialsError(f"cannot load Kubernetes credentials: {error}") from None
    except (AttributeError, KeyError, TypeError, ValueError):
        raise CredentialsError("the kubeconfig holds a malformed address, certificate or user") from None
    return credentials


def _kubeconfig_paths(explicit: str | Path | None, environ: Mapping[str, str]) -> list[Path]:
    if explicit:
        return [Path(explicit).expanduser()]
    if listed := environ.get("KUBECONFIG"):
        paths = [Path(path).expanduser() for path in listed.split(os.pathsep) if path]
        # Falling back on the service account here could aim us at a cluster that nobody meant.
        if not any(path.exists() for path in paths):
            raise CredentialsError(f"no file in KUBECONFIG exists: {listed}")
        return [path for path in paths if path.exists()]
    home = environ.get("HOME") or environ.get("USERPROFILE")
    return [default] if home and os.access(default := Path(home, ".kube", "config"), os.F_OK) else []


def _in_cluster(folder: Path, environ: Mapping[str, str]) -> Credentials:
    configuration = Configuration()
    loader = InClusterConfigLoader(
        str(folder / "token"), str(folder / "ca.crt"), try_refresh_token=False, environ=dict(environ)
    )
    loader.load_and_set(configuration)
    namespace_file = folder / "namespace"
    namespace = namespace_file.read_text().strip() if namespace_file.exists() else ""
    return Credentials(configuration, Identity(token_file(folder / "token")), namespace or "default")


async def _from_kubeconfig(paths: list[Path], name: str | None, environ: Mapping[str, str]) -> Credentials:
    context = read_context(paths, name)
    user, server = context.user, context.cluster["server"]
    address = URL(server if "://" in server else f"https://{server}")
    if address.scheme not in ("http", "https") or not address.host:
        raise CredentialsError("the kubeconfig's server is not an http or https address")
    cluster = {**context.cluster, "server": str(address.with_user(None))}

    async def load(user_section: Mapping[str, Any]) -> Configuration:
        document = {
            "current-context": "chosen",
            "contexts": [{"name": "chosen", "context": {"cluster": "chosen", "user": "chosen"}}],
            "clusters": [{"name": "chosen", "cluster": cluster}],
            "users": [{"name": "chosen", "user": dict(user_section)}],
        }
        loaded = Configuration()
        await KubeConfigLoader(document).load_and_set(loaded)
        return loaded

    async def from_library() -> Proof:
        """Basic authentication, or the legacy gcp auth-provider, which the library refreshes."""
        try:
            loaded = await load({key: value for key, value in user.items() if key != "exec"})
        except Exception as error:
            raise CredentialsError(f"the kubeconfig's user cannot log in ({type(error).__name__})") from None
        return Proof(loaded.api_key.get("BearerToken"), lifetime=60)

    async def from_token() -> Proof:
        return Proof(bearer(str(user["token"])))

    configuration = await load({key: value for key, value in user.items() if key.startswith("client-")})
    source: ProofSource = from_library
    if "tokenFile" in user:
        source = token_file(Path(user["tokenFile"]))
    elif "token" in user:
        source = from_token
    elif "exec" in user and not configuration.cert_file:
        source = exec_plugin(user["exec"], _cluster_info(cluster), environ)
    elif (provider := user.get("auth-provider", {}).get("name", "gcp")) == "oidc":
        source = id_token(paths, context.name)
    elif provider != "gcp" and not configuration.cert_file:
        raise CredentialsError(
            f"the kubeconfig's auth-provider {provider!r} is not supported: use its exec plugin"
        )
    return Credentials(configuration, Identity(source), context.namespace, _impersonation(user))


def _cluster_info(cluster: Mapping[str, Any]) -> dict[str, Any]:
    """What an exec plugin is told about the cluster."""
    info = {
        key: value for key, value in cluster.items() if key not in ("certificate-authority", "extensions")
    }
    if "certificate-authority" in cluster and "certificate-authority-data" not in cluster:
        authority = Path(cluster["certificate-authority"]).read_bytes()
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
    for extension in cluster.get("extensions", ()):
        if extension["name"] == _EXEC_EXTENSION:
            info["config"] = extension["extension"]
    return info


def _impersonation(user: Mapping[str, Any]) -> tuple[tuple[str, str], ...]:
    names = {"as": "Impersonate-User", "as-uid": "Impersonate-Uid"}
    headers = [(header, str(user[key])) for key, header in names.items() if key in user]
    headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups", ())]
    for key, values in user.get("as-user-extra", {}).items():
        headers += [(f"Impersonate-Extra-{key.replace('/', '%2F')}", str(value)) for value in values]
    return tuple(headers)


def proxy_for(server: URL, environ: Mapping[str, str]) -> str | None:
    """The environment's proxy for this server. As in kubectl, NO_PROXY may hold CIDRs."""

    def variable(name: str) -> str:
        return environ.get(name.upper()) or environ.get(name) or ""

    proxy, host = variable(f"{server.scheme}_proxy"), server.host or ""
    exemptions = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").lower().split(",")]
    if not proxy or any(_exempts(entry.strip(), host, server.port) for entry in exemptions):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _check_proxy(proxy: str | None) -> None:
    """aiohttp would speak HTTP to any other kind, and report only a broken connection."""
    if proxy and (scheme := URL(proxy).scheme) not in ("http", "https"):
        kind = f"{scheme}://" if scheme.startswith("socks") else "neither http:// nor https://"
        raise CredentialsError(
            f"the proxy in the kubeconfig's proxy-url or in HTTPS_PROXY is {kind}, which is not supported: "
            "use an HTTP proxy, or run `kubectl proxy` and give its address as a kubeconfig's server"
        )


def _exempts(entry: str, host: str, port: int | None) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    except ValueError:
        domain = entry.removesuffix(f":{port}").lstrip("*.")
        return entry == "*" or (bool(domain) and (host == domain or host.endswith(f".{domain}")))
