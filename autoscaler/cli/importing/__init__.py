"""`batch-autoscaler import`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from autoscaler.cli.errors import CommandError
from autoscaler.cli.importing.convert import convert
from autoscaler.cli.importing.inputs import read_inputs
from autoscaler.cli.importing.report import report
from autoscaler.cli.importing.yaml_text import dump
from autoscaler.text import printable


def command(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="Manifests, or folders of them; - is standard input."),
    ],
) -> None:
    """Turn KEDA's ScaledJobs and ScaledObjects, and HPAs, into policies."""
    inputs = read_inputs(files)
    translations = convert(inputs)
    documents = (dump(manifest) for each in translations for manifest in each.manifests)
    sys.stdout.write("".join(f"---\n{document}" for document in documents))
    sys.stdout.flush()
    for line in report(inputs, translations):
        print(printable(line), file=sys.stderr)
    if failed := len(inputs.problems) + sum(each.refusal is not None for each in translations):
        raise CommandError(f"{failed} of the files and objects above could not be imported")
    if unfinished := sum(each.unfinished and bool(each.manifests) for each in translations):
        raise CommandError(f"{unfinished} of the objects above cannot run until you finish them")
    if not translations:
        raise CommandError("found no ScaledJob, ScaledObject or HorizontalPodAutoscaler")
