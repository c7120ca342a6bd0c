"""The top-level command. Each subcommand's module is imported only when it is needed."""

import difflib
import importlib
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from autoscaler import __version__
from autoscaler.cli.errors import CommandError
from autoscaler.text import printable

COMMANDS = (
    "run",
    "demo",
    "validate",
    "import",
    "schema",
    "status",
    "explain",
    "report",
    "scale",
    "ungate",
    "simulate",
)
_MODULES = {"import": "importing"}  # A keyword cannot name a package.
INTERRUPTED = 130


class _LazyCommands(TyperGroup):
    """The group of commands, which imports each when it is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in COMMANDS:
            return None
        single = typer.Typer(add_completion=False, rich_markup_mode=None)
        module = importlib.import_module(f"autoscaler.cli.{_MODULES.get(cmd_name, cmd_name)}")
        single.command(cmd_name)(module.command)
        return typer.main.get_command(single)

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        # Typer suggests only among commands that are already loaded.
        if args[0] not in COMMANDS and (close := difflib.get_close_matches(args[0].lower(), COMMANDS, n=1)):
            ctx.fail(f"No such command {args[0]!r}. Did you mean {close[0]!r}?")
        return super().resolve_command(ctx, args)


app = typer.Typer(
    cls=_LazyCommands,
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"batch-autoscaler {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Launch and resize Kubernetes Jobs from a queue, without throwing work away."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    as_plugin = Path(sys.argv[0]).name.startswith("kubectl-")
    try:
        app(prog_name="kubectl batch-autoscaler" if as_plugin else "batch-autoscaler")
    except CommandError as error:
        print("error:", "\n".join(map(printable, str(error).split("\n"))), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
