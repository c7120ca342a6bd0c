"""The command lines in the docs parse, and every flag is in the docs."""

import re
import shlex
from pathlib import Path

import pytest
import typer

from autoscaler.cli.app import COMMANDS, app

ROOT = Path(__file__).parents[2]
PAGES = sorted(
    path
    for entry in ROOT.iterdir()
    if not entry.name.startswith(".") or entry.name == ".github"
    for path in (entry.rglob("*.md") if entry.is_dir() else [entry])
    if path.suffix == ".md"
)
GROUP = typer.main.get_command(app)
# At the start of a command, so that `helm install batch-autoscaler ...` is not taken for one.
INVOCATION = re.compile(
    r"(?:^|[|;&(] *)(?:\$ )?(?:\w+=\S+ +)*"
    r"(?:kubectl |\S*/bin/|uvx )?(?:batch-autoscaler|\S*python3? -m autoscaler) +(.+)"
)


def command_lines(markdown):
    """Each with whether it must be whole: in a sentence, a command may be named without its arguments."""
    pieces = re.split(r"^ *```(.*)$", markdown, flags=re.MULTILINE)
    for prose in pieces[::4]:
        for code in re.findall(r"`([^`]+)`", prose):
            if found := INVOCATION.match(" ".join(code.split())):
                yield found[1].replace(r"\|", "|"), False
    for language, block in zip(pieces[1::4], pieces[2::4], strict=True):
        for line in block.replace("\\\n", " ").splitlines():
            typed = language in ("", "sh", "bash", "shell") or line.lstrip().startswith("$ ")
            if typed and (found := INVOCATION.search(line.strip())):
                yield found[1], True


def check(line, whole):
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    end = next((index for index, word in enumerate(words) if not word.strip("|&;<>()")), len(words))
    name, *arguments = words[:end]
    if name in ("--help", "-h", "--version") or (name.isupper() and not whole):
        return
    assert name in COMMANDS, f"no command {name}"
    command = GROUP.get_command(None, name)
    arguments = [word for word in arguments if word not in ("-h", "--help")]
    if whole and len(arguments) == end - 1:
        command.make_context(name, arguments)
    else:
        flags = {
            flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)
        }
        assert {word.partition("=")[0] for word in arguments if re.match(r"--?\w", word)} <= flags


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_command_lines_parse(page):
    for line, whole in command_lines(page.read_text()):
        print(line)
        check(line, whole)


@pytest.mark.parametrize(
    "markdown",
    [
        "Run `batch-autoscaler stats`.",
        "Run `kubectl batch-autoscaler status --wide`.",
        "```sh\nbatch-autoscaler scale job/x\n```",
        "```sh\ncat x | .venv/bin/batch-autoscaler validate - \\\n  --lively > out\n```",
        "```console\n$ batch-autoscaler run --log-format xml\n```",
    ],
)
def test_a_wrong_line_is_caught(markdown):
    [(line, whole)] = command_lines(markdown)
    with pytest.raises(Exception, match=r"stats|--wide|replicas|--lively|xml"):
        check(line, whole)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_and_variable_is_documented(name):
    text = (ROOT / "docs" / "commands.md").read_text()
    own = text.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    assert own
    shared = text.partition("\n## Shared flags\n")[2].partition("\n## ")[0]
    documented = set(re.findall(r"[-\w]+", own + shared))
    options = [each for each in GROUP.get_command(None, name).params if each.opts[0].startswith("-")]
    names = {word for each in options for word in (*each.opts, each.envvar) if word}
    assert names - documented == set()
