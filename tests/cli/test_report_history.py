"""`report` and `explain --at` over a made-up day in a real Prometheus, scraped every 30 s."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path

import pytest
import typer
from aiohttp import web
from aiohttp.test_utils import TestServer as Server

from autoscaler.cli.history.moments import parse_moment
from tests.dashboards.evaluator import evaluator
from tests.support.command_line import invoke, run

COMMANDS = (Path(__file__).parents[2] / "docs" / "commands.md").read_text()
HOUR, STEP = 3600, 30
END = int(time.time()) // STEP * STEP - HOUR
START = END - 24 * HOUR


def stamp(hours):
    return datetime.fromtimestamp(START + hours * HOUR, UTC).isoformat()


def term(instance, since, scraped):
    """A leader of 8 workers with 2 GPUs each, which are at max and late from hour 2 to hour 5."""

    def late(hours):
        return 2 <= hours < 5

    def gained(hours, start, end):
        return max(min(hours, end) - max(since, start), 0)

    of_target = [
        ("target_info", {"mode": "drain", "dry_run": "false"}, lambda h: 1),
        ("worker_seconds_total", {}, lambda h: (h - since) * HOUR * 8),
        ("requested_gpu_seconds_total", {}, lambda h: (h - since) * HOUR * 16),
        ("wait_goal_seconds_total", {}, lambda h: (h - since) * HOUR),
        ("wait_goal_missed_seconds_total", {}, lambda h: gained(h, 2, 5) * HOUR),
        ("failed_pods_total", {}, lambda h: sum(since <= at <= h for at in (-5, 3, 10.02, 20))),
        ("max_wait_seconds", {}, lambda h: 300),
        ("max_workers", {}, lambda h: 8),
        ("desired_workers", {}, lambda h: 8 if late(h) else 7),
        ("current_workers", {}, lambda h: 8),
        ("queue_depth", {}, lambda h: 90 if late(h) else 4),
        ("oldest_item_age_seconds", {"source": "measured"}, lambda h: 900 if late(h) else 20),
        ("reason", {"reason": "AtMax"}, lambda h: 1 if late(h) else None),
        ("reason", {"reason": "MaxWait"}, lambda h: None if late(h) else 1),
        ("data_missing", {}, lambda h: int(7 <= h < 7.5)),
        ("condition", {"reason": "Unschedulable"}, lambda h: 1 if 8 <= h < 9 else None),
    ]
    target = {"target_namespace": "team", "target_kind": "Job", "target_name": "work", "policy": "a/b"}
    series = [(name, labels | target, value) for name, labels, value in of_target]
    series += [
        ("leader", {}, lambda h: 1),
        ("counting_since_timestamp_seconds", {}, lambda h: START + since * HOUR),
    ]
    first, last = (round(hours * HOUR / STEP) for hours in scraped)
    for name, labels, value in series:
        values = {START + n * STEP: value(n * STEP / HOUR) for n in range(first, last + 1)}
        values[START + (last + 1) * STEP] = None
        yield {"__name__": f"batch_autoscaler_{name}", "instance": instance, **labels}, values


def others():
    """Beside it under leader a: targets whose waits are only bounds, and a Job that left items behind."""

    def age(source, value):
        return "oldest_item_age_seconds", {"source": source}, value

    common = [
        ("target_info", {}, lambda h: 1),
        ("worker_seconds_total", {}, lambda h: h * HOUR),
        ("queue_depth", {}, lambda h: 9 * (h >= 1)),
    ]
    at_max = [("max_wait_seconds", {}, lambda h: 60), ("reason", {"reason": "AtMax"}, lambda h: 1)]
    empty = age("estimated", lambda h: 0 if h < 1 else None)
    for name, series in {
        "unpaced": [*at_max, empty, age("at_most", lambda h: (h - 1) * HOUR if h >= 1 else None)],
        "inherited": [*at_max, age("at_least", lambda h: (h - 1) * HOUR if h >= 1 else None)],
        "blind": [*at_max, empty],
        "restarted": [*at_max, empty, age("at_most", lambda h: 600 if 1 <= h < 2 else None)],
        "nightly-29000001": [("reason", {"reason": "Finished"}, lambda h: 1)],
        "nightly-29000002": at_max,
        "ended": [
            ("reason", {"reason": "Finished"}, lambda h: 1),
            ("condition", {"reason": "FinishedWithBacklog"}, lambda h: 1 if h >= 1 else None),
        ],
    }.items():
        target = {"target_namespace": "others", "target_kind": "Job", "target_name": name, "policy": "a/c"}
        for metric, labels, value in (*common, *series):
            values = {START + n * STEP: value(n * STEP / HOUR) for n in range(3 * HOUR // STEP + 1)}
            yield {"__name__": f"batch_autoscaler_{metric}", "instance": "a", **labels, **target}, values


@pytest.fixture(scope="module")
def prometheus():
    """Replica a has led for a week, and is scraped from hour -1. b takes over, restarts and is lost."""
    history = {}
    for instance, since, scraped in (
        ("a", -168, (-1, 10)),
        ("b", 10.001, (10.01, 14)),
        ("b", 14.002, (14.02, 16)),
        ("b", 14.002, (17, 23)),
    ):
        for labels, values in term(instance, since, scraped):
            history.setdefault(frozenset(labels.items()), {}).update(values)
    for labels, values in term("trial", 18, (18, 19)):  # A dry run beside b.
        labels |= {"job": "trial", **({"dry_run": "true"} if "dry_run" in labels else {})}
        history[frozenset(labels.items())] = values
    history |= {frozenset(labels.items()): values for labels, values in others()}
    with evaluator(
        [(dict(labels), dict(sorted(values.items()))) for labels, values in history.items()]
    ) as api:
        yield ("--prometheus-url", api.url)


def report(prometheus, since, until, *more, namespace="team", **options):
    period = ("--since", stamp(since), "--until", stamp(until))
    return invoke("report", *period, "-n", namespace, *prometheus, *more, **options)


@pytest.mark.parametrize(
    ("since", "until", "hours", "failed"),
    [
        (0, 22, 22, 3),
        (-3, 1, 2, 0),
        (9.95, 10.05, 0.1, 1),
        (13.9, 14.1, 0.2, 0),
        (14.03, 15, 0.97, 0),
        (1, 1.041, 0.041, 0),
        (1.008, 1.05, 0.042, 0),
        (0, 24, 23, 3),
    ],
)
def test_the_totals_are_right_over_failovers_restarts_and_gaps(prometheus, since, until, hours, failed):
    [target] = report(prometheus, since, until, "--json").json["targets"]
    assert (target["worker_hours"], target["gpu_hours"]) == pytest.approx((8 * hours, 16 * hours), rel=0.03)
    assert target["failed_pods"] == failed


def test_it_says_what_held_the_target_back_and_where_the_gaps_are(prometheus):
    text = report(prometheus, 0, 24, "jobs/work").out
    print(text)
    for said in (
        "worst 15m (measured), typically 20s",
        "max 3h, no data 30m, stall 1h",
        "at max for 3h, during which the goal was missed for 3h: raise max above 8\n",
        "stalled (Unschedulable) for 1h: add nodes",
        "the controller was not scraped; the cost includes this time",
        "up to the end. If a leader runs, it is not being scraped",
    ):
        assert said in text


@pytest.mark.parametrize(
    ("name", "said", "is_late"),
    [
        ("unpaced", "worst at most 2h, unknown for 2h", False),
        ("inherited", "worst at least 2h, unknown for 2h", True),
        ("blind", "wait           unknown", False),
        ("restarted", "wait           unknown", False),
    ],
)
def test_a_bound_is_not_passed_off_as_a_wait(prometheus, name, said, is_late):
    text = report(prometheus, 0, 3, f"job/{name}", namespace="others").out.replace("1h59m", "2h")
    print(text, report(prometheus, 0, 3, namespace="others", columns=80).out)
    assert said in text
    assert "the wait was unknown for 2h: set queue.oldestAge" in text
    assert ("the goal was missed" in text, "past the goal" in text) == (is_late, is_late)


def test_a_period_that_begins_long_before_the_scraping_loses_no_detail(prometheus):
    [target] = report(prometheus, -2000, 7.6, "--json").json["targets"]
    assert target["held_back"]["missing_data"]["seconds"] == pytest.approx(HOUR / 2, rel=0.05)
    assert report(prometheus, -2000, 7.6).out.count("?") < 15


def test_a_job_that_has_finished_is_not_stalled(prometheus):
    [target] = report(prometheus, 0, 3, "job/ended", "--json", namespace="others").json["targets"]
    assert (target["held_back"]["stall"]["seconds"], target["wait_unknown_seconds"]) == (0, 0)
    [advice] = target["advice"]
    assert "create a new Job" in advice


def documented_keys(heading):
    section = COMMANDS.partition(f"# {heading}\n")[2].partition("\n## ")[0]
    keys, within = defaultdict(set), None
    for name, cell in re.findall(r"^\|([^|]*)\| (`[^|]*)\|", section, re.MULTILINE):
        within = name.strip() or within
        keys[within].update(re.findall(r"`(\w+)`", cell))
    return keys


def test_the_keys_of_the_json_are_documented(prometheus):
    found = report(prometheus, 0, 24, "--json").json
    [target] = found["targets"]
    assert documented_keys("report") == {
        "The answer": found.keys(),
        "A gap": found["gaps"][0].keys(),
        "A target": target.keys(),
        "Held back": target["held_back"].keys(),
        "A cause": target["held_back"]["max"].keys(),
    }
    past = invoke("explain", "job/work", "--at", stamp(3), *prometheus, "--json").json
    [target] = past["targets"]
    assert documented_keys("The past") == {
        "The answer": past.keys(),
        "A target": target.keys(),
        "Its figures": target["figures"].keys(),
        "A change": target["changes"][0].keys(),
    }


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ((-9, -8), "the controller is not being scraped"),
        ((1.001, 1.004), "choose a longer one"),
        ((0, 1, "deploy/work"), "nothing for deployment/work"),
    ],
)
def test_no_data_is_never_a_report_of_nothing(prometheus, arguments, said):
    outcome = report(prometheus, *arguments)
    assert (outcome.code, outcome.out) == (1, "")
    assert said in outcome.err


def test_explain_finds_the_changes_on_both_sides_and_says_when_it_cannot_know(prometheus):
    print(invoke("explain", "job/work", "--at", stamp(3), *prometheus).out)
    [target] = invoke("explain", "job/work", "--at", stamp(3), *prometheus, "--json").json["targets"]
    assert (target["reason"], target["figures"]["depth"], target["figures"]["oldest_item_age"]) == (
        "AtMax",
        90,
        900,
    )
    sizes = [(change["before"], change["desired"], change["began"]) for change in target["changes"]]
    assert sizes[:3] == [(7, 8, []), (8, 7, []), (7, 7, ["Unschedulable"])]
    blind = invoke("explain", "job/work", "--at", stamp(16.5), *prometheus)
    assert (blind.code, "was not being scraped" in blind.err) == (1, True)
    last, first = (stamp(hours)[:19].replace("T", " ") for hours in (16, 17))
    assert f"from {last} and from {first}." in blind.err


def test_a_change_just_before_the_time_is_not_listed_after_it_too(prometheus):
    [target] = invoke("explain", "job/work", "--at", stamp(2.001), *prometheus, "--json").json["targets"]
    assert [(each["before"], each["desired"]) for each in target["changes"]][:2] == [(7, 8), (8, 7)]


def test_explain_shows_as_many_changes_as_asked_and_only_the_jobs_that_ran(prometheus):
    def targets(*arguments):
        return invoke("explain", *arguments, "--at", stamp(2.5), *prometheus, "--json").json["targets"]

    assert len(targets("job/work", "--last", 1)[0]["changes"]) == 2
    assert [each["name"] for each in targets("cronjob/nightly")] == ["nightly-29000002"]


async def test_a_sources_credentials_go_only_to_its_own_address(tmp_path):
    seen = []

    async def answer(request):
        seen.append(request.headers.get("Authorization"))
        return web.json_response({"status": "success", "data": {"resultType": "matrix", "result": []}})

    app = web.Application()
    app.router.add_post("/{path:.*}", answer)
    (tmp_path / "token").write_text("secret\n")
    async with Server(app, host="127.0.0.1") as server:
        url, config = f"http://127.0.0.1:{server.port}", tmp_path / "config.yaml"
        config.write_text(f"sources: {{main: {{url: '{url}/main', bearerTokenFile: token}}}}")
        for more, sent in (
            ((), "Bearer secret"),
            (("--prometheus-url", f"{url}/main/"), "Bearer secret"),
            (("--prometheus-url", url), None),
            (("--prometheus-url", url, "--source", "main"), "Bearer secret"),
        ):
            seen.clear()
            assert "not being scraped" in (await run("report", "--config", config, *more)).err
            assert set(seen) == {sent}
        assert "choose one of main" in (await run("report", "--config", config, "--source", "x")).err


@pytest.fixture
def berlin(monkeypatch):
    """At 01:00 on 1 July 2030."""
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()
    yield datetime(2030, 6, 30, 23, tzinfo=UTC).timestamp()
    monkeypatch.undo()
    time.tzset()


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("02:10", "2030-06-30 02:10:00 CEST, UTC+02:00, this machine's zone"),
        (" 0:30:15", "2030-07-01 00:30:15 CEST, UTC+02:00, this machine's zone"),
        ("02:10 utc", "2030-06-30 02:10:00 UTC"),
        ("2h", "2030-06-30 23:00:00 CEST, UTC+02:00, this machine's zone"),
        ("1h30m ago", "2030-06-30 23:30:00 CEST, UTC+02:00, this machine's zone"),
        ("2030-01-05 02:10", "2030-01-05 02:10:00 CET, UTC+01:00, this machine's zone"),
        ("2030-01-05t02:10:00.123456789z", "2030-01-05 02:10:00 UTC"),
        ("2030-01-05T02:10:00-05:00", "2030-01-05 02:10:00 UTC-05:00"),
    ],
)
def test_times_are_read_as_people_type_them(berlin, text, shown):
    moment = parse_moment(text, berlin, "--at")
    assert f"{moment.show(moment.seconds)} {moment.zone_name}" == shown


@pytest.mark.parametrize(
    "text", ["", "0210", "25:00", "2:", "yesterday", "2031-01-01T00:00Z", "0001-01-01", "9999d"]
)
def test_other_text_is_refused(berlin, text):
    with pytest.raises(typer.BadParameter):
        parse_moment(text, berlin, "--at")
