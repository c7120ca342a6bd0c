"""No policy within the limits takes long to read. Work is counted in lines of Python, never in seconds."""

import json
import random
import sys

import pytest

from autoscaler.policy import parse_config_map
from autoscaler.policy.document.loader import POLICY_LIMITS
from autoscaler.policy.fields.queries import MAX_QUERY_LENGTH
from autoscaler.policy.spec.policy import MAX_QUEUES, MAX_WINDOWS

MOST_LINES = 4_000_000
PLAIN = {
    "target": {"kind": "Job", "name": "a"},
    "queue": {"depth": "a"},
    "goal": {"itemsPerWorker": 1},
    "max": 1,
}
# An opening, repeated; the middle; and the closing, as often.
QUERY_SHAPES = [
    ("a or(", "a", ")"),
    ("a or ", "a", ""),
    ("union(", "a", ")"),
    ("with(", "a", ")"),
    ("with(a,a,", "a", ")"),
    ("sum by(a)(", "a", ")"),
    ("(", "a", ")"),
    ("a+", "a", ""),
    ("a[1m]+", "a", ""),
    ("", "a", '{a="b"}'),
]
CRONS = ["0 0 */31 * 1#2", "0 0 29 2 */7", "0 0 */30 * 5#3", "0 0 31 * */7", "* * * * *", "0 0 30 2 *"]


def query(chance):
    opening, middle, closing = chance.choice(QUERY_SHAPES)
    times = (MAX_QUERY_LENGTH - 200) // len(opening + closing) - chance.randrange(20)
    return opening * times + middle + closing * times


def cron(chance, number):
    minutes = [str(number), *["*/1"] * chance.choice([0, 0, 100, 240])]
    return f"{','.join(minutes)} {chance.choice(CRONS).partition(' ')[2]}"


def word(chance):
    stem = chance.choice(["Europe/Berlin", "America/Argentina/Buenos_Aires", "a/" * 30, "scaleDown"])
    return (
        "".join(chance.sample(stem, len(stem))) if chance.random() < 0.3 else f"{stem}{chance.randrange(999)}"
    )


def windows(chance):
    def window(number):
        length = {"end": cron(chance, 59 - number)} if chance.random() < 0.5 else {"duration": 60}
        return {
            "cron": cron(chance, number),
            "timezone": word(chance) if misspelt else "UTC",
            "min": 1,
            **length,
        }

    misspelt = chance.random() < 0.5
    return {"schedule": [window(number) for number in range(MAX_WINDOWS)]}


def queues(chance):
    fields = ("depth", "inFlight", "heartbeat")
    made = [
        {"name": f"q{n}", "goal": PLAIN["goal"]} | {name: query(chance) for name in fields} for n in range(2)
    ]
    return {"queue": None, "goal": None, "queues": made}


def aliased_queues(chance):
    entry = {"goal": PLAIN["goal"], "depth": "ALIAS", "inFlight": "ALIAS"}
    entries = [{"name": f"q{n}", **entry} for n in range(chance.choice([7, MAX_QUEUES]))]
    return {"x-query": f"ANCHOR{query(chance)}", "queue": None, "goal": None, "queues": entries}


PARTS = [
    windows,
    queues,
    aliased_queues,
    lambda chance: {
        "queue": {name: query(chance) for name in ("depth", "inFlight", "throughput", "heartbeat")}
    },
    lambda chance: {word(chance): 1 for _ in range(1000)},
    lambda chance: {"target": {"kind": "Job", "selector": ",".join(f"k{n}!=v" for n in range(6000))}},
    lambda chance: {"target": {"kind": "Job", "selector": f"k in ({','.join(map(str, range(12_000)))})"}},
    lambda chance: {"interval": "1s" * 30_000},
    lambda chance: {"schedule": [{"cron": "*/1," * 15_000 + "1 * * * *", "duration": 1, "min": 1}]},
    lambda chance: {"schedule": [{"cron": "@daily", "duration": 1, "min": 1, "timezone": "a" * 60_000}]},
    lambda chance: {"schedule": [{"cron": "@daily", "timezone": word(chance)} for _ in range(900)]},
]


def costly_policy(seed):
    chance, policy = random.Random(seed), PLAIN
    for part in (PARTS[seed % len(PARTS)], *chance.sample(PARTS, 2)):
        if len(json.dumps(larger := policy | part(chance))) < POLICY_LIMITS.size:
            policy = larger
        if chance.random() < 0.5:
            break
    return as_text(policy)


def as_text(policy):
    return json.dumps(policy).replace('"ANCHOR', '&query "').replace('"ALIAS"', "*query ")


def lines_run(work):
    lines = 0

    def count(_frame, event, _argument):
        nonlocal lines
        lines += event == "line"
        if lines > MOST_LINES:
            sys.settrace(None)
        return count

    before = sys.gettrace()
    sys.settrace(count)
    try:
        work()
    finally:
        sys.settrace(before)
    return lines


@pytest.mark.parametrize("seed", range(3 * len(PARTS)))
def test_parsing_takes_bounded_work(seed):
    parse_config_map("warm", {"up.yaml": json.dumps(PLAIN)})
    text = costly_policy(seed)
    assert lines_run(lambda: parse_config_map("costly", {"policy.yaml": text})) <= MOST_LINES


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (
            {"schedule": [{"cron": "1," * 600 + "1 * * * *", "duration": 1, "min": 1}]},
            "longer than 1024 characters",
        ),
        ({"schedule": [{"cron": "0 0 */31 * 1#2", "duration": 1, "min": 1}]}, "never fires"),
        ({"goal": {"finishBy": {"time": "6:00", "timezone": "Europe/Berln"}}}, "did you mean Europe/Berlin?"),
        ({"goal": {"finishBy": {"time": "6:00", "timezone": "america/new york"}}}, "America/New_York?"),
        (
            {"x-a": f"ANCHOR{'a' * 50_000}", "x-b": ["ALIAS"] * 2},
            "aliases expand to more than the limit of 128 KiB",
        ),
    ],
)
def test_what_is_refused_is_explained(extra, words):
    assert words in parse_config_map("a", {"b.yaml": as_text(PLAIN | extra)})["a/b"].error


@pytest.mark.parametrize("rare", ["0 0 29 2 */7", "0 0 */28 2 1#5", "0 0 LW 2 *", "0 0 31 2,12 *"])
def test_a_rare_cron_is_valid(rare):
    text = as_text(PLAIN | {"schedule": [{"cron": rare, "duration": 1, "min": 1}]})
    assert parse_config_map("a", {"b.yaml": text})["a/b"].error == ""


def test_a_config_map_of_too_many_policies_is_refused_unread():
    [parsed] = parse_config_map("a", {f"{number}.yaml": "{" for number in range(2001)}).values()
    assert "has 2,001 policies, and the limit is 2,000" in parsed.error
