"""KEDA's cron trigger, as a window of a schedule."""

import datetime
from collections.abc import Iterator
from itertools import islice, pairwise, takewhile
from typing import Any

from cronsim import CronSim

from autoscaler.cli.importing.fields import Fields
from autoscaler.cli.importing.translation import Translation
from autoscaler.policy.fields.values import read_cron
from autoscaler.policy.problems import FieldError

# Any year will do to compare two expressions, and a fixed one always gives the same notes.
_FROM, _UNTIL, _MOST_FIRINGS = datetime.datetime(2028, 1, 1), datetime.datetime(2029, 2, 1), 1000  # noqa: DTZ001


def window(fields: Fields, to: Translation) -> dict[str, Any]:
    metadata = fields.child("metadata")
    fields.take("type")
    fields.choice("metricType", "AverageValue")
    start, end = metadata.text("start"), metadata.text("end")
    if not _take_turns(start, end):
        to.note(
            fields.path,
            "start and end do not take turns. KEDA kept the window open whenever an end came next, and now "
            "it is open from a start to the first end; give both the same days",
        )
    return {
        "cron": start,
        "end": end,
        "timezone": metadata.text("timezone", "UTC"),
        "min": metadata.count("desiredReplicas"),
    }


def _take_turns(*expressions: str) -> bool:
    try:
        sides = [list(islice(_firings(each), _MOST_FIRINGS)) for each in expressions]
    except FieldError:
        return True  # The policy's own check says what is wrong.
    last = min((side[-1] for side in sides if side), default=_FROM)
    both = sorted((moment, at) for at, side in enumerate(sides) for moment in side if moment <= last)
    return all(before[1] != after[1] for before, after in pairwise(both))


def _firings(expression: str) -> Iterator[datetime.datetime]:
    return takewhile(lambda moment: moment < _UNTIL, CronSim(read_cron(expression), _FROM))
