"""Options that several commands share."""

import re
from pathlib import Path
from typing import Annotated

import typer

NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


def _check_namespace(name: str | None) -> str | None:
    if name and not NAMESPACE_NAME.fullmatch(name):
        raise typer.BadParameter(f"{name[:80]!r} is not a namespace's name")
    return name or None


Kubeconfig = Annotated[
    Path | None,
    typer.Option(
        "--kubeconfig",
        metavar="FILE",
        envvar="BATCH_AUTOSCALER_KUBECONFIG",
        help="Path of the kubeconfig. Default: as kubectl.",
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        "--context", metavar="NAME", envvar="BATCH_AUTOSCALER_CONTEXT", help="The kubeconfig context to use."
    ),
]
Namespace = Annotated[
    str | None,
    typer.Option(
        "--namespace",
        "-n",
        metavar="NAME",
        callback=_check_namespace,
        help="The namespace. Default: the context's.",
    ),
]
AnyNamespace = Annotated[
    str | None,
    typer.Option(
        "--namespace", "-n", metavar="NAME", callback=_check_namespace, help="Default: every namespace."
    ),
]
PrometheusUrl = Annotated[
    str | None,
    typer.Option(
        "--prometheus-url",
        metavar="URL",
        envvar="BATCH_AUTOSCALER_PROMETHEUS_URL",
        help="The Prometheus that scrapes the controller.",
    ),
]
Config = Annotated[
    Path | None,
    typer.Option(
        "--config",
        metavar="FILE",
        envvar="BATCH_AUTOSCALER_CONFIG",
        help="The operator's config, for that Prometheus's address and credentials.",
    ),
]
SourceName = Annotated[
    str | None,
    typer.Option("--source", metavar="NAME", help="Which of its sources. Default: default, or the only one."),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="Ask the controller at this address. Needs no kubeconfig."),
]
Target = Annotated[
    str, typer.Argument(metavar="KIND/NAME", help="Such as job/x, deploy/x or widgets.example.com/x.")
]


def split_target(text: str) -> tuple[str, str]:
    kind, _, name = text.partition("/")
    if not re.fullmatch(r"[A-Za-z][-A-Za-z0-9.]{0,252}", kind) or not name:
        raise typer.BadParameter("write it as job/NAME, deploy/NAME or the like", param_hint="KIND/NAME")
    if not re.fullmatch(r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?", name):
        raise typer.BadParameter(f"{name[:80]!r} is not an object's name", param_hint="KIND/NAME")
    return kind, name


def answers_to(kind: str, spelling: str) -> bool:
    """Without discovery, a custom kind's plural can only be guessed."""
    word = kind.lower()
    return spelling.lower().partition(".")[0] in (word, f"{word}s", f"{word}es", f"{word[:-1]}ies")
