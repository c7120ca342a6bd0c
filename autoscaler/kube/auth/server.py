"""An API server's address and TLS settings, as kubernetes-asyncio reads them."""

import asyncio
import ssl
import subprocess
import sys
import tempfile
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from autoscaler.kube.errors import CredentialsError

# A process that runs for long sets this, to be spared the library's memory.
LOAD_IN_CHILD_PROCESS = ContextVar("load_in_child_process", default=False)


@dataclass
class Server:
    """Where the API server is, whom to trust there, and the kubeconfig's client certificate."""

    url: str
    proxy: str | None = field(repr=False)
    tls_name: str | None
    verify: bool
    authority: str | None  # None stands for the system's authorities.
    certificate_file: str | None = None
    key_file: str | None = None
    certificate_and_key: str | None = field(default=None, repr=False)

    @property
    def has_client_certificate(self) -> bool:
        return bool(self.certificate_file or self.certificate_and_key)

    def tls_context(self, issued: str | None) -> ssl.SSLContext:
        """`issued` is a certificate and key from an exec plugin."""
        try:
            if self.authority == "":  # Python would take that for none, and trust the system's.
                raise ValueError("the certificate authority is empty")
            context = ssl.create_default_context(cadata=self.authority)
            if (text := issued or self.certificate_and_key) is not None:
                with tempfile.NamedTemporaryFile("w") as file:
                    file.write(text)
                    file.flush()
                    context.load_cert_chain(file.name)
            elif self.certificate_file:
                context.load_cert_chain(self.certificate_file, self.key_file)
        except (OSError, ValueError) as error:
            raise CredentialsError(f"cannot load the TLS certificates: {error}") from None
        if not self.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        # Python 3.13's stricter checks refuse the authorities of some clusters that kubectl accepts.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        return context


async def load_server(**request: Any) -> Server:
    if LOAD_IN_CHILD_PROCESS.get():
        fields = await asyncio.to_thread(_ask_child_process, request)
    else:
        from autoscaler.kube.auth import library

        fields = await library.load_server(request)
    if "error" in fields:
        raise CredentialsError(fields["error"])
    return Server(**fields)


def _ask_child_process(request: dict[str, Any]) -> dict[str, Any]:
    # -P keeps the script's neighbours from being imported in place of libraries of the same name.
    command = [sys.executable, "-P", str(Path(__file__).with_name("library.py"))]
    # In a session of its own it is spared a terminal's Ctrl-C, which would read as a failure to start.
    child = subprocess.run(
        command, input=msgspec.json.encode(request), stdout=subprocess.PIPE, start_new_session=True
    )
    if child.returncode:
        raise CredentialsError(f"the process that loads the credentials ended with status {child.returncode}")
    return msgspec.json.decode(child.stdout, type=dict[str, Any])
