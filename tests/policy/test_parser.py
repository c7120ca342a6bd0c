import datetime
import json
from contextlib import suppress
from zoneinfo import ZoneInfo

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.policy import Mode, PolicyError, Rate, parse_config_map, parse_policy
from autoscaler.policy.document import loader

CLEAN = """\
target:
  kind: Job
  name: render
queue:
  depth: sum(ready{queue="a"})
  inFlight: sum(busy)
goal:
  itemsPerWorker: 10
max: 50
interval: 90s
"""
DEPLOYMENT = CLEAN.replace("Job", "Deployment")
NO_IN_FLIGHT = "  inFlight: sum(busy)\n"


def edit(old, new, text=CLEAN):
    assert old in text
    return text.replace(old, new)


def waiting(text):
    return edit("itemsPerWorker: 10", "maxWait: 5m", text)


def problems(text):
    with pytest.raises(PolicyError) as refusal:
        parse_policy(text, "p.yaml")
    return refusal.value.problems


@pytest.fixture(params=["libyaml", "python"])
def either_parser(request, monkeypatch):
    if request.param == "python":
        monkeypatch.setattr(loader, "_Loader", yaml.BaseLoader)


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    "text",
    [
        edit("\n", "\r\n"),
        edit("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        *(CLEAN.encode(code) for code in ("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be")),
        edit(" ", "\u00a0"),
        edit("\n  kind: Job\n  name: render", ' {kind:\u00a0Job, "name":\u00a0"render"}'),
        edit("kind: Job\n  name: render", "{\n  kind:\u00a0Job, name:\u00a0render}"),
        f"\ufeff---\n{CLEAN}...\n---\n# end\n",
        edit("  ", "\u00a0\u00a0"),
        "x-base: &base {kind: Job, name: other}\n" + edit("kind: Job", "<<: *base"),
        edit(": ", ":\u00a0"),
        edit("50", '"50"'),
        edit("50", "050"),
        edit("50", "50.0"),
        edit("50", "!!int 50"),
        *(edit("Job", kind) for kind in ("job", "jobs", "JOB", "jobs.batch")),
        *(edit("90s", duration) for duration in ("90", "1m30s", "1m 30s", "1.5m", '"90"', "90 seconds")),
        edit("sum(busy)", "|\n    sum(busy)"),
        CLEAN + "min:\nscaleDown:\ndryRun: off\ntolerance: 10%\nversion: 1\n",
        json.dumps({"$schema": "\U0001f600.json", **yaml.safe_load(CLEAN)}, indent="\t"),
    ],
)
def test_files_as_people_save_them(text):
    assert parse_policy(text) == parse_policy(CLEAN)


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize("pasted", [False, True])
@pytest.mark.parametrize(
    ("written", "value"),
    [
        ('a: x{b="c:~d, e:~f"}', 'x{b="c:~d, e:~f"}'),
        ('a:\n  x{b="c:~d"}\n  + y{b="c:~d"}', 'x{b="c:~d"} + y{b="c:~d"}'),
        ("a: b:~c # it's:~a note", "b:~c"),
        ("# \U0001f600 it's:~\xe9\na: 'b:~c'", "b:~c"),
        ('a: "b\n  c:~d"', "b c:~d"),
        ("a: |\n  b:~c\n  ~d\n  -~e\nf: g", "b:~c\n~d\n-~e\n"),
        ("a: >-\n  b:~c\n  d", "b:~c d"),
        ('a: {b: "c:~d", e: f:~g, h: [i~j]}', {"b": "c:~d", "e": "f:~g", "h": ["i~j"]}),
        ("a:\n- b: c:~d\n  e: f~", [{"b": "c:~d", "e": "f~"}]),
        ('{\n\t"a": "b:~c\td"\n}', "b:~c\td"),
    ],
)
def test_the_repair_of_pasted_text_leaves_values_alone(written, value, pasted):
    """`~` stands for a no-break space."""
    if pasted:
        written = written.replace(": ", ":~").replace("\n  ", "\n~~").replace("\n- ", "\n-~")
    (document,) = loader.load(written.replace("~", "\u00a0"), loader.Origin(), loader.POLICY_LIMITS)
    assert json.dumps(document.data["a"]) == json.dumps(value).replace("~", "\\u00a0")


def test_a_pasted_query_keeps_no_break_spaces_only_in_its_strings():
    policy = parse_policy(edit("sum(busy)", '|\n    sum~(\n    ~~busy{a="b:~c"})'.replace("~", "\u00a0")))
    assert policy.queue.in_flight == 'sum (\n  busy{a="b:\u00a0c"})'


def test_yaml_does_not_decide_what_a_value_means():
    policy = parse_policy("""
    target: {kind: cronjob, name: 007}
    queue: {depth: 1, seriesLabel: on, source: no}
    goal: {finishBy: {time: 16:30, timezone: Europe/Oslo}, margin: 25%}
    max: 1e3
    scaleUp: {maxPerMinute: 50%}
    scaleDown: {maxPerMinute: 4, mode: Immediate}
    schedule: [{cron: "@daily", duration: 2h, min: 3}]
    """)
    assert (policy.target.kind, policy.target.name) == ("CronJob", "007")
    assert (policy.queue.series_label, policy.queue.source) == ("on", "no")
    assert policy.goal.finish_by.time == datetime.time(16, 30)
    assert policy.goal.finish_by.timezone == ZoneInfo("Europe/Oslo")
    assert (policy.goal.margin, policy.max, policy.mode) == (0.25, 1000, Mode.IMMEDIATE)
    assert (policy.scale_up.max_per_minute, policy.scale_down.max_per_minute) == (Rate(50, True), Rate(4))
    assert (policy.schedule[0].cron, policy.schedule[0].duration) == ("0 0 * * *", 7200)


def test_the_default_mode_follows_the_kind_and_its_group():
    assert parse_policy(CLEAN).mode is Mode.DRAIN
    assert parse_policy(edit("Job", "deploy")).mode is Mode.IDLE
    assert parse_policy(edit("Job", "Job\n  apiVersion: example.com/v1")).mode is Mode.IDLE


@pytest.mark.usefixtures("either_parser")
@pytest.mark.parametrize(
    ("text", "line", "field", "words"),
    [
        (edit("itemsPerWorker", "itemPerWorker"), 8, "goal.itemPerWorker", "did you mean itemsPerWorker?"),
        (edit("inFlight", "in_flight"), 6, "queue.in_flight", "did you mean inFlight?"),
        (edit("max:", "mxa:"), 9, "mxa", "did you mean max?"),
        (edit("max:", "maxReplicas:"), 9, "maxReplicas", "did you mean max?"),
        (edit("  inFlight", "inFlight"), 6, "inFlight", "belongs at queue.inFlight"),
        (CLEAN + "scaleDown.mode: idle", 11, "scaleDown.mode", "scaleDown: {mode: ...}"),
        (edit("queue:\n", "queue:\n  url: http://x\n"), 5, "queue.url", "unknown field"),
        (CLEAN + "max: 5", 11, "max", "first on line 9"),
        (CLEAN + "min: 51", 11, "min", "lower min or raise max"),
        (edit("max: 50\n", ""), 1, "max", "is required"),
        (edit("50", "true"), 9, "max", "expected a number"),
        (edit("50", "1,000"), 9, "max", "thousands separator"),
        (edit("50", "1.000"), 9, "max", "ambiguous"),
        (edit("50", "-1"), 9, "max", "at least 0"),
        (edit("50", "1e99"), 9, "max", "too large"),
        (edit("10", "0"), 8, "goal.itemsPerWorker", "above 0"),
        (edit("10", "nan"), 8, "goal.itemsPerWorker", "expected a number"),
        (edit("90s", "1:30"), 10, "interval", "1m30s"),
        (edit("90s", "500ms"), 10, "interval", "at least 1s"),
        (CLEAN + "tolerance: 10", 11, "tolerance", "did you mean 10%?"),
        (CLEAN + "version: 2", 11, "version", "reads version 1"),
        (CLEAN + "scaleDown: {mode: drian}", 11, "scaleDown.mode", "did you mean drain?"),
        (edit("render", "../other"), 3, "target.name", "not an object's name"),
        (edit("name: render", 'selector: ""'), 3, "target.selector", "every object"),
        (edit("name: render", "selector: {a: b}"), 3, "target.selector", "kubectl"),
        (edit("render", "render\n  selector: a"), 4, "target.selector", "keep one"),
        (edit("render", "render\n  elastic: true"), 4, "target.elastic", "mode: immediate"),
        (
            edit("render", "render\n  elastic: true") + "scaleDown: {mode: immediate}",
            4,
            "target.elastic",
            "min",
        ),
        (edit("sum(busy)", "sum(busy"), 6, "queue.inFlight", "never closed"),
        (edit('"a"', '"a #1"'), 5, "queue.depth", "put the whole query in quotes"),
        (edit('"a"', "\u201ca\u201d"), 5, "queue.depth", "typographic"),
        (edit("sum(busy)", "a" * 9000), 6, "queue.inFlight", "8192"),
        (edit("inFlight: sum(busy)", "onMissingSeries: zero"), 6, "queue.onMissingSeries", "heartbeat"),
        (edit("inFlight: sum(busy)", "targetLabel: a"), 6, "queue.targetLabel", "seriesLabel"),
        (edit("10", "10\n  maxWait: 5m"), 9, "goal.maxWait", "exactly one"),
        (edit("10", "10\n  percentile: 0.99"), 9, "goal.percentile", "did you mean 99?"),
        (edit("itemsPerWorker: 10", "finishBy: {time: 25:00}"), 8, "goal.finishBy.time", "time of day"),
        (edit("itemsPerWorker: 10", "finishWithin: 1h", DEPLOYMENT), 8, "goal.finishWithin", "needs a Job"),
        (waiting(DEPLOYMENT), 8, "goal.maxWait", "add queue.throughput"),
        (
            waiting(edit(NO_IN_FLIGHT, "")) + "worker: {lifetime: long-lived}",
            7,
            "goal.maxWait",
            "inFlight and",
        ),
        (edit(NO_IN_FLIGHT, "", DEPLOYMENT), 1, "scaleDown.mode", "add queue.inFlight"),
        (DEPLOYMENT + "scaleDown: {mode: drain}", 11, "scaleDown.mode", "only to Jobs"),
        ("target: {kind: Job, name: a}\ngoal: {maxWait: 1m}\nmax: 1", 1, "queue.depth", "required"),
        (CLEAN + "schedule:\n- duration: 1h\n  min: 1\n  cron: 61 * * * *", 14, "schedule.0.cron", "minute"),
        (CLEAN + "schedule:\n- {cron: 0 8 * * *, duration: 1h, min: 60}", 12, "schedule.0.min", "a max too"),
        (
            CLEAN + "schedule:\n- {cron: 0 8 * * *, duration: 1h, min: 1, timezone: Europe/Berln}",
            12,
            "schedule.0.timezone",
            "Europe/Berlin",
        ),
        (edit("  name", "\tname"), 3, "", "spaces, not tabs"),
        (edit("name: render", "selector: !canary"), 3, "", "quotes"),
        (edit("render", '"render'), 5, "", "valid YAML"),
        ('queue: {depth: sum(a{b="c"})}', 1, "", "quote any value"),
        (edit("render", "ren\x00der"), 3, "", "control character"),
        (edit("render", "r\xe9").encode("latin-1"), 3, "", "UTF-8"),
        (f"{CLEAN}---\n{CLEAN}", 12, "", "second YAML document"),
        (f"```yaml\n{CLEAN}```", 1, "", "Markdown fence"),
        ('// saved\n{\n"max": 1}', 3, "", "start a comment with #"),
        ("# nothing\n", 1, "", "empty"),
        ("- a\n", 1, "", "expected a mapping"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_one_mistake_gets_one_error_with_its_place(text, line, field, words):
    (problem,) = problems(text)
    assert (problem.file, problem.line, problem.field) == ("p.yaml", line, field)
    assert words in str(problem)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN + "#" * 70_000, "limit of 64 KiB"),
        ("a: " + "[" * 60_000, "limit of 16 levels"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "limit of 5000",
        ),
        (
            "a0: &a0 {x: y}\n" + "".join(f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(60)),
            "5000",
        ),
        ("a: &a [*a]", "no finished anchor"),
    ],
    ids=["size", "depth", "aliases", "merges", "cycle"],
)
def test_limits(text, words):
    assert words in str(problems(text)[0])


def test_errors_hold_no_control_characters():
    assert all(
        str(problem).isprintable() for problem in problems(CLEAN + '"\\e[2J": 1\n"\\e[2J": 2\nmin: "\\e"')
    )


@given(
    st.integers(0, len(CLEAN)),
    st.integers(0, 9),
    st.text(alphabet="a1 \n\t:-{}[],&*!|>'\"#%<?\\\ud7ff", max_size=8),
)
def test_any_edit_gives_a_policy_or_a_policy_error(start, length, inserted):
    with suppress(PolicyError):
        assert parse_policy(CLEAN[:start] + inserted + CLEAN[start + length :]).max >= 0


@pytest.mark.parametrize(
    ("text", "fields"),
    [
        (CLEAN, []),
        (edit(NO_IN_FLIGHT, ""), ["queue.inFlight"]),
        (edit('"a"})', '"a"}) or on() vector(0)'), ["queue.depth"]),
        (edit('"a"', '"or vector(0)"'), []),
        (edit(NO_IN_FLIGHT, NO_IN_FLIGHT + "  heartbeat: sum(up)\n"), ["queue.heartbeat"]),
        (waiting(edit(NO_IN_FLIGHT, "")), ["goal.maxWait"]),
        (waiting(edit(NO_IN_FLIGHT, "")) + "worker: {lifetime: one-item}", []),
        (waiting(DEPLOYMENT) + "worker: {itemDuration: 1m}", ["queue.throughput"]),
        (CLEAN + "fallback: {after: 1m, workers: 51}", ["fallback.workers"]),
    ],
)
def test_warnings(text, fields):
    parsed = parse_config_map("scaling", {"a.yaml": text})["scaling/a"]
    assert parsed.policy is not None
    assert [warning.field for warning in parsed.warnings] == fields


def test_a_config_maps_keys_stand_or_fall_alone():
    data = {"b.yml": CLEAN, "a.yaml": CLEAN + "min: 99", "notes.txt": "{", "c.yaml": CLEAN, "c.yml": CLEAN}

    found = parse_config_map("scaling", data)

    assert list(found) == ["scaling/a", "scaling/b", "scaling/c"]
    assert found["scaling/a"].error == "a.yaml:11: min: 99 is above max (50); lower min or raise max"
    assert (found["scaling/b"].policy, found["scaling/b"].error) == (parse_policy(CLEAN), "")
    assert "rename one" in found["scaling/c"].error
    assert parse_config_map("empty", None) == {}
