import json
import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from autoscaler.cli.app import app
from autoscaler.cli.errors import CommandError
from tests.support import policy_configmap
from tests.support.back_ends import ENDED, back_end

POLICY = """\
target: {kind: Job, name: a}
goal: {itemsPerWorker: 1}
max: 5
queue:
  depth: sum(validated_ready)
  inFlight: sum(validated_busy)
"""


@pytest.fixture
def validate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments, policy=POLICY, config=""):
        (tmp_path / "p.yaml").write_text(policy)
        (tmp_path / "c.yaml").write_text(config)
        result = CliRunner().invoke(app, ["validate", *arguments])
        assert isinstance(result.exception, CommandError | SystemExit | typer.Exit | None)
        return result

    return run


def test_a_warning_does_not_fail(validate):
    result = validate("p.yaml", policy=POLICY.replace("  inFlight: sum(validated_busy)\n", ""))
    assert (result.exit_code, result.stdout) == (0, "p.yaml: p is valid\n")
    assert result.stderr.startswith("p.yaml:4: warning: queue.inFlight: ")


def test_the_real_command_reads_standard_input_and_fails_without_a_traceback():
    command = [sys.executable, "-m", "autoscaler", "validate", "-"]
    result = subprocess.run(command, input=POLICY + "mim: 1\n", capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert result.stderr == "<stdin>:7: mim: unknown field; did you mean min?\nerror: found 1 error\n"


def test_json_reports_every_file(validate):
    result = validate("absent.yaml", "p.yaml", "--json")
    report = json.loads(result.stdout)
    assert (result.exit_code, report["valid"]) == (1, False)
    assert [(policy["name"], policy["policy"]["interval"]) for policy in report["policies"]] == [("p", 5)]
    assert [(problem["file"], problem["severity"]) for problem in report["problems"]] == [
        ("absent.yaml", "error")
    ]


def test_finding_no_policy_is_a_failure(validate):
    result = validate("p.yaml", policy="apiVersion: batch/v1\nkind: Job\n")
    assert result.exit_code == 1
    assert "found no policy" in result.stderr


@pytest.mark.parametrize("arguments", [[], ["p.yaml", "--live"], ["p.yaml", "--prometheus-url", "no-scheme"]])
def test_wrong_usage(validate, arguments):
    assert validate(*arguments).exit_code == 2


def test_policies_are_checked_against_the_config(validate):
    config = "budgets: {gpus: {limit: 8, namespaces: [ml]}}"
    manifest = policy_configmap("scaling", {})
    manifest["data"] = {"a.yaml": POLICY + "budget: {name: gpus}"}
    assert validate("--config", "c.yaml", config=config).stdout == "c.yaml: valid config\n"
    assert "c.yaml:1: budget: unknown field" in validate("--config", "c.yaml", config="budget: {}").stderr

    for namespace, status in (("ml", 0), ("web", 1)):
        manifest["metadata"]["namespace"] = namespace
        result = validate("p.yaml", "--config", "c.yaml", policy=json.dumps(manifest), config=config)
        assert result.exit_code == status
    assert "budget.name: namespace web may not use it" in result.stderr


def test_queries_are_run_and_judged_as_the_controller_would(validate, sandbox, gauges):
    gauges.set("validated_ready", 3, queue="a")
    gauges.set("validated_ready", 4, queue="b")
    gauges.set("validated_busy", 2, queue="a")
    gauges.visible_sync()
    url = sandbox.prometheus_url

    assert validate("p.yaml", "--prometheus-url", url).stdout == "p.yaml: p is valid (depth 7, inFlight 2)\n"
    live = validate(
        "p.yaml", "--config", "c.yaml", "--live", config=f"sources: {{default: {{url: '{url}'}}}}"
    )
    assert "depth 7" in live.stdout

    for old, new, status, words in [
        ("sum(validated_ready)", "validated_ready", 1, "p.yaml:5: queue.depth: TooManySeries"),
        ("sum(validated_ready)", "sum(validated_redy)", 1, "p.yaml:5: queue.depth: NoSeries"),
        ("sum(validated_ready)", "-sum(validated_ready)", 1, "p.yaml:5: queue.depth: InvalidValue"),
        ("sum(validated_busy)", "summ(validated_busy)", 1, "p.yaml:6: queue.inFlight: QueryRejected"),
        ("sum(validated_busy)", "sum(validated_idle)", 0, "p.yaml:6: warning: queue.inFlight: NoSeries"),
        ("queue:\n", "queue:\n  heartbeat: nothing\n", 1, "p.yaml:5: queue.heartbeat: HeartbeatDown"),
        ("queue:\n", "queue:\n  seriesLabel: queue\n", 1, "no series with a queue label"),
        (
            "queue:\n  depth: sum",
            "queue:\n  seriesLabel: queue\n  depth: sum by (queue)",
            0,
            "queue.inFlight",
        ),
    ]:
        result = validate("p.yaml", "--prometheus-url", url, policy=POLICY.replace(old, new))
        assert (result.exit_code, words in result.stderr) == (status, True), result.stderr


def test_a_query_that_never_matched_is_not_passed_for_an_empty_queue(validate):
    def warnings(depth, more=""):
        queue = f"{{depth: '{depth}', inFlight: busy, heartbeat: up, onMissingSeries: zero, {more}}}"
        policy = POLICY.partition("queue:")[0] + f"queue: {queue}"
        result = validate("p.yaml", "--prometheus-url", server.url, policy=policy)
        assert result.exit_code == 0, result.stderr
        return result.stderr

    with back_end("prometheus") as server:
        emptied = ("size", {"key": "render"}, {900: 5, 800: ENDED})
        server.write(emptied, ("up", {}, {1: 1}), ("busy", {"key": "a"}, {1: 0}))
        assert warnings('sum(size{key="render"})') == ""
        assert "warning: queue.depth: has matched no series in the last day" in warnings(
            'sum(size{key="rendr"})'
        )
        assert 'queue.depth: has matched no series with key="a"' in warnings("size", "seriesLabel: key")


@pytest.mark.parametrize("depth", ["sum(x) or 0", "sum(x) default 0", "sum(x) + fill(0) sum(y)"])
def test_a_filled_gap_is_a_warning_in_any_dialect(validate, depth):
    result = validate("p.yaml", policy=POLICY.replace("sum(validated_ready)", depth))
    assert "p.yaml:5: warning: queue.depth: a default such as" in result.stderr
