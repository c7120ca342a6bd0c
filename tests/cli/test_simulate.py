import json

import pytest
from typer.testing import CliRunner

from autoscaler.cli.app import app
from autoscaler.cli.errors import CommandError

QUEUE = "queue: {depth: a, inFlight: b, throughput: c}\nmax: 50\n"
BUDGET = "budget: {name: gpus}"
FILES = {
    "wait.yaml": f"target: {{kind: Deployment, name: a}}\ngoal: {{maxWait: 2m}}\n{QUEUE}",
    "ratio.yaml": f"target: {{kind: Job, name: a}}\ngoal: {{itemsPerWorker: 2}}\n{QUEUE}{BUDGET}",
    "due.yaml": "target: {kind: Job, name: a}\ngoal: {finishBy: {time: '06:00'}}\nmax: 50",
    "broken.yaml": "target: {kind: Job, name: a}\ngoal: {maxWiat: 2m}\nmax: 5",
    "trace.csv": "Arrival;Duration\n10;20,5\n0;30\n",
}
KEYS = {
    *("items", "finished", "interrupted", "within_goal", "wait_p99_seconds"),
    *("worker_seconds", "work_seconds", "peak_workers", "writes"),
}
SMALL = "--pattern bursts --items 100 --span 20m"


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    return lambda line, **more: CliRunner().invoke(app, ["simulate", *line.split()], **more)


def test_one_policys_json_has_just_the_scores(simulate):
    report = json.loads(simulate("wait.yaml --trace trace.csv --json --startup 10 --grace 10m").stdout)
    assert report.keys() == KEYS | {"least_worker_seconds"}
    assert report["least_worker_seconds"] == 60.5
    assert (report["finished"], report["work_seconds"], report["within_goal"]) == (2, 50.5, 1)


def test_a_trace_may_come_on_standard_input(simulate):
    assert json.loads(simulate("wait.yaml --trace - --json", input="0,7\n").stdout)["work_seconds"] == 7


def test_several_policies_and_the_models_are_named(simulate):
    report = json.loads(simulate(f"wait.yaml ratio.yaml {SMALL} --baseline --json").stdout)
    assert [entry["name"] for entry in report["policies"]] == ["wait", "ratio"]
    assert ["model" in entry["name"] for entry in report["baselines"]] == [True] * 3
    assert all(
        entry.keys() - {"least_worker_seconds"} == KEYS | {"name"}
        for entries in report.values()
        for entry in entries
    )


def test_the_table_holds_all_to_one_wait_and_notes_what_it_assumed(simulate):
    result = simulate(f"ratio.yaml wait.yaml {SMALL}")
    assert [line.split()[0] for line in result.stdout.splitlines()[3:5]] == ["ratio", "wait"]
    assert "start within 2m" in result.stdout
    assert "note: ratio: the budget gpus has no limit" in result.stderr


def test_start_sets_the_time_left_until_finish_by(simulate):
    result = simulate("due.yaml --pattern batch --items 100 --start 2030-05-01T05:30:00Z")
    assert "done within 30m" in result.stdout
    assert "100.0%" in result.stdout


def test_the_plot_keeps_names_as_text(simulate, tmp_path):
    (tmp_path / "$^$.yaml").write_text(FILES["due.yaml"])
    assert simulate(f"$^$.yaml wait.yaml {SMALL} --plot out.svg").exit_code == 0
    assert "Items waiting" in (tmp_path / "out.svg").read_text()


@pytest.mark.parametrize(
    "line",
    ["", f"--trace trace.csv {SMALL}", "--arrival-rate x", f"{SMALL} --scrape 0", f"{SMALL} --plot a.txt"],
)
def test_wrong_usage(simulate, line):
    assert simulate(f"wait.yaml {line}").exit_code == 2


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f"broken.yaml {SMALL}", "broken.yaml:2"),
        ("wait.yaml --trace absent.csv", "cannot read absent.csv"),
        ("wait.yaml --trace wait.yaml", "wait.yaml: needs a header"),
        ("wait.yaml --pattern steady --items 999999999", "limit"),
        (f"wait.yaml {SMALL} --plot absent/a.png", "no folder"),
    ],
)
def test_a_failure_names_its_cause(simulate, line, words):
    error = simulate(line).exception
    assert isinstance(error, CommandError)
    assert words in str(error)


def test_arrivals_come_from_a_real_prometheus(simulate, sandbox):
    line = f"wait.yaml --prometheus-url {sandbox.prometheus_url} --span 10m --json --arrival-rate"
    assert json.loads(simulate(f"{line} vector(0.5)").stdout)["items"] == 300
    assert "0 series" in str(simulate(f"{line} no_such_metric").exception)
    assert "QueryRejected" in str(simulate(f"{line} sum(").exception)


def test_the_start_up_is_the_policys_unless_the_flag_gives_one(simulate, tmp_path):
    (tmp_path / "gpu.yaml").write_text(FILES["wait.yaml"] + "worker: {startup: 90s}")
    (tmp_path / "quick.yaml").write_text(FILES["wait.yaml"] + "worker: {startup: 5s}")
    assert "start-up 1m30s," in simulate("gpu.yaml --trace trace.csv").stdout
    assert "start-up 30s," in simulate("gpu.yaml --trace trace.csv --startup 30").stdout
    both = simulate("gpu.yaml quick.yaml --trace trace.csv --json")
    assert [each["least_worker_seconds"] for each in json.loads(both.stdout)["policies"]] == [140.5, 55.5]
    assert "note: quick: start-up 5s" in both.stderr
    assert "cannot be longer" in str(simulate("gpu.yaml --trace trace.csv --loading 2m").exception)
