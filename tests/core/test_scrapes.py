"""Following a scrape, against a model of when samples are dated and when they can be read."""

import math
import random
import statistics
from collections import Counter
from itertools import pairwise

import pytest

from autoscaler.core.scrapes import LONGEST_PAUSE, Beat, FirstChecks, ScrapeFollower

HOUR = 3600


def scraped(period, phase=3.3, takes=0.02):
    return lambda now: (now - phase - takes) // period * period + phase


def run(newest, *, interval=5.0, always_dated=False, first_check=0.0):
    """Each tick's time, the date of the sample that it found, and whether it asked for that date."""
    follower, own, chance = ScrapeFollower(interval, first_check), Beat(interval, 1.0), random.Random(1)
    ticks, now = [], 1.0

    def after(beat):
        return (math.floor((now - beat.offset) / beat.step + 1e-6) + 1) * beat.step + beat.offset

    while now < HOUR:
        due, served_at = after(follower.beat or own), now + chance.uniform(0.005, 0.03)
        dated = always_dated or follower.wants_date(now)
        if dated:
            follower.note(now, served_at - newest(served_at))
        ticks.append((now, newest(served_at), dated))
        now = min(due, after(follower.beat or own))
    assert max(b[0] - a[0] for a, b in pairwise(ticks)) <= interval + 1e-6
    return ticks


def delays(ticks, since=150):
    return [at - date for (_, old, _), (at, date, _) in pairwise(ticks) if date != old and at > since]


@pytest.mark.parametrize("always_dated", [False, True])
@pytest.mark.parametrize("phase", [0.0, 0.93, 1.0, 3.3, 4.99])
@pytest.mark.parametrize(
    ("period", "interval"), [(15, 5), (30, 5), (60, 5), (5, 5), (7, 5), (15, 10), (15, 30), (2, 1)]
)
def test_a_sample_is_read_just_after_its_scrape(period, interval, phase, always_dated):
    ticks = run(scraped(period, phase), interval=interval, always_dated=always_dated)
    assert statistics.mean(delays(ticks)) < 0.42


@pytest.mark.parametrize("always_dated", [False, True])
def test_at_the_usual_scrape_there_are_no_more_ticks_and_few_ask_for_a_date(always_dated):
    ticks = run(scraped(15), always_dated=always_dated)
    assert len(ticks) <= HOUR / 5 + 1
    assert always_dated or sum(dated for _, _, dated in ticks) < 20


@pytest.mark.parametrize("period", [15, 0.53])
def test_a_fleet_never_dates_many_of_its_queries_at_once(period):
    checks = FirstChecks()
    fleet = [run(scraped(period), first_check=checks.book(2.5)) for _ in range(1000)]
    dates = Counter(at // 30 for ticks in fleet for at, _, dated in ticks if dated)
    assert max(dates.values()) < len(fleet) * 30 / 5 / 3
    assert period < 5 or max(delays(fleet[-1], since=LONGEST_PAUSE)) < 0.5


def test_no_number_of_policies_keeps_another_waiting_for_long():
    checks = FirstChecks()
    assert max(checks.book(0.0) for _ in range(10_000)) == LONGEST_PAUSE
    assert checks.book(HOUR) == HOUR


def test_dates_that_cost_nothing_are_used_before_the_first_check():
    assert max(delays(run(scraped(15), always_dated=True, first_check=HOUR), since=60)) < 0.5


def test_a_series_that_appears_late_is_followed_from_then_on():
    ticks = run(lambda now: scraped(15)(now) if now > 1000 else -1000.0, always_dated=True)
    assert max(delays(ticks, since=1060)) < 0.5


@pytest.mark.parametrize("takes", [0.5, 1.2])
def test_a_slow_exporter_is_waited_for(takes):
    assert statistics.mean(delays(run(scraped(15, takes=takes), always_dated=True))) < takes + 1
    assert statistics.mean(delays(run(scraped(15, takes=takes)))) < takes + 1


@pytest.mark.parametrize(("always_dated", "found_by"), [(True, 1060), (False, 1700)])
def test_an_exporter_that_restarts_is_found_again(always_dated, found_by):
    ticks = run(lambda now: scraped(15, 3.3 if now < 1000 else 11.1)(now), always_dated=always_dated)
    assert max(delays(ticks, since=found_by)) < 0.5


@pytest.mark.parametrize(
    "newest",
    [
        pytest.param(scraped(15, takes=9), id="remote write"),
        pytest.param(lambda now: min(scraped(15, 0.37 * n)(now) for n in range(40)), id="many targets"),
        pytest.param(lambda now: now // 15 * 15 - random.Random(now // 15).uniform(0, 9), id="uneven dates"),
        pytest.param(lambda now: -100.0, id="no new sample"),
    ],
)
def test_without_a_steady_phase_the_interval_applies(newest):
    ticks = run(newest)
    assert sum(abs(math.remainder(at - 1, 5)) > 1e-6 for at, _, _ in ticks) < 0.05 * len(ticks)
    assert sum(dated for _, _, dated in ticks) < 0.12 * len(ticks)


@pytest.mark.parametrize("always_dated", [False, True])
@pytest.mark.parametrize("period", [0.53, 1, 2, 3])
def test_scrapes_that_outpace_the_interval_cost_few_more_queries(period, always_dated):
    ticks = run(scraped(period), always_dated=always_dated)
    assert len(ticks) < 1.02 * HOUR / 5
    assert always_dated or sum(dated for _, _, dated in ticks) < 0.1 * len(ticks)
