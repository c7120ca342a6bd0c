"""The command line, as far as it needs no cluster."""

import enum
import importlib.metadata
import json

import pytest
import typer

from autoscaler import __version__
from autoscaler.cli.app import app
from tests.release.documents import HPA, POLICIES
from tests.release.pins import fields, hold, members, shape
from tests.support.command_line import invoke


def choices(parameter):
    kind = parameter.type_descriptor.annotation
    return members(kind if isinstance(kind, enum.EnumType) else ())


def described(command):
    found, position = {}, 0
    for parameter in command.params:
        facts = {
            "required": parameter.required,
            "repeats": parameter.multiple or parameter.nargs == -1,
            "default": parameter.default,
            "choices": choices(parameter),
            **({"variable": parameter.envvar} if parameter.envvar else {}),
        }
        if parameter.param_type_name == "argument":
            position += 1
            found[f"argument {position}"] = facts
        else:
            spellings = [*parameter.opts, *parameter.secondary_opts]
            found[spellings[0]] = {**facts, "switch": parameter.is_flag, "spellings": members(spellings)}
    return found


def test_commands_flags_defaults_and_variables():
    root = typer.main.get_command(app)
    commands = {name: described(root.get_command(None, name)) for name in root.list_commands(None)}
    hold("commands", {"batch-autoscaler": described(root), **commands})
    for name in commands:
        assert invoke(name, "-h").code == invoke(name, "--help").code == 0
    assert invoke("--version").out == f"batch-autoscaler {__version__}\n"


def test_programs_and_extras():
    package = importlib.metadata.distribution("batch-autoscaler")
    extras = package.metadata.get_all("Provides-Extra")
    hold("package", {"programs": members(package.entry_points.names), "extras": members(extras)})


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "good.yaml").write_text(POLICIES["the least"])
    (tmp_path / "wait.yaml").write_text(POLICIES["a wait"])
    (tmp_path / "bad.yaml").write_text(POLICIES["the least"] + "maximum: 3\n")
    (tmp_path / "launch.yaml").write_text(POLICIES["launching"])
    (tmp_path / "hpa.yaml").write_text(HPA)
    (tmp_path / "trace.csv").write_text("arrival,duration\n0,10\n5,10\n")


def test_exit_codes(files):
    lines = [
        "",
        "no-such-command",
        "run --no-such-flag",
        "run --kube-api-qps 0",
        "run --kubeconfig absent",
        "demo --no-such-flag",
        "validate",
        "validate good.yaml",
        "validate bad.yaml",
        "validate absent.yaml",
        "validate good.yaml --live",
        "schema",
        "schema policy",
        "schema config",
        "schema status",
        "schema other",
        "status --kubeconfig absent",
        "status --url ftp://",
        "explain no-slash",
        "explain job/x --kubeconfig absent",
        "scale job/x",
        "scale job/x --replicas -1",
        "scale job/x --replicas 2147483648",
        "scale job/x --replicas 2147483647 --kubeconfig absent",
        "simulate good.yaml",
        "simulate good.yaml --trace trace.csv",
        "simulate good.yaml --trace absent.csv",
        "simulate bad.yaml --trace trace.csv",
        "simulate good.yaml --trace trace.csv --gated",
        "simulate launch.yaml --trace trace.csv",
        "import",
        "import hpa.yaml",
        "import absent.yaml",
        "import hpa.yaml absent.yaml",
    ]
    hold("exit_codes", {line: invoke(*line.split()).code for line in lines})


def test_json_keys(files):
    lines = [
        "validate good.yaml --json",
        "validate bad.yaml --json",
        "simulate good.yaml --trace trace.csv --json",
        "simulate good.yaml wait.yaml --trace trace.csv --baseline --json",
        "simulate launch.yaml --trace trace.csv --baseline --json",
    ]
    hold("json_keys", {line: shape(invoke(*line.split()).json) for line in lines})


@pytest.mark.parametrize("subject", ["policy", "config", "status"])
def test_schemas(subject):
    schema = json.loads(invoke("schema", subject).out)
    hold(f"schema_{subject}", fields(schema, schema["$defs"]))
