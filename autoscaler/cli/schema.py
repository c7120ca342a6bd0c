"""`batch-autoscaler schema`."""

import json
from enum import StrEnum
from typing import Annotated

import typer

from autoscaler.policy.schema import config_schema, policy_schema


class Subject(StrEnum):
    """What a schema describes."""

    POLICY = "policy"
    CONFIG = "config"
    STATUS = "status"


def command(
    subject: Annotated[
        Subject, typer.Argument(help="A policy, the operator's config, or the answer of /status.")
    ] = Subject.POLICY,
) -> None:
    """Print a JSON Schema, for editors and other tools."""
    if subject is Subject.STATUS:
        from autoscaler.telemetry.status import status_schema

        schema = status_schema()
    else:
        schema = policy_schema() if subject is Subject.POLICY else config_schema()
    print(json.dumps(schema, indent=2))
