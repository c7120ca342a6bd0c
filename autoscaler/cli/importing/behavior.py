"""An HPA's `behavior`, which a ScaledObject has too."""

import math
from typing import Any

from autoscaler.cli.importing.fields import Fields
from autoscaler.cli.importing.translation import Translation, duration, tidy

_FOREVER = "366d"  # The longest duration.
_DEFAULT_WINDOWS = {"scaleUp": 0, "scaleDown": 300}
# The API server writes these into any `behavior` that leaves them out.
_DEFAULT_GROWTH = {("Pods", 4, 15), ("Percent", 100, 15)}


def carry_behavior(behavior: Fields, to: Translation, *, cooldown: int | None = None, woken: int = 1) -> None:
    """`cooldown` is KEDA's wait before the last pod goes. It is given for a target that may go to 0.

    KEDA itself takes such a target from and to 0, past all of these rules. It wakes `woken` workers.
    """
    tolerances = []
    for direction, default in _DEFAULT_WINDOWS.items():
        rules = behavior.child(direction)
        window = rules.count("stabilizationWindowSeconds", default)
        if direction == "scaleDown" and cooldown not in (None, window):
            to.note(
                "spec.cooldownPeriod",
                f"one window covers every shrink, so scaleDown.stabilize is the longer of the {cooldown}s "
                f"to 0 and the {window}s otherwise; lower it to shrink sooner",
            )
            window = max(window, cooldown or 0)
        if direction == "scaleUp" and window and cooldown is not None:
            to.note(
                rules.at("stabilizationWindowSeconds"),
                f"was dropped, since the first item would wait {window}s, where KEDA woke the target at "
                "once; to calm its growth, set scaleUp.maxPerMinute",
            )
            window = 0
        section: dict[str, Any] = {"stabilize": duration(window)} if window or default else {}
        to.settings[direction] = section
        select = rules.choice("selectPolicy", "Max", "Min", "Disabled")
        if select == "Disabled":
            rules.take("policies")
            _forbid(direction, rules.at("selectPolicy"), to, woken=None if cooldown is None else woken)
        elif (limit := _limit(rules, select, to, growing=direction == "scaleUp")) is not None:
            section["maxPerMinute"] = limit
            if direction == "scaleDown" and cooldown is not None:
                to.note(rules.at("policies"), "now slow the way to 0 too, which KEDA took in one step")
        tolerances.append(rules.number("tolerance", 0.1))
    if min(tolerances) != 0.1:
        to.settings["tolerance"] = tidy(min(tolerances))
    if len(set(tolerances)) > 1:
        to.note(
            behavior.path, "one tolerance holds in both directions, the smaller; raise it if the size flaps"
        )
    to.settings["scaleDown"]["mode"] = "immediate"
    to.prerequisites.append(
        "scaleDown.mode is immediate, which like an HPA removes busy pods. To spare them, give an inFlight "
        "query with a pod label, and use idle."
    )


def _forbid(direction: str, where: str, to: Translation, woken: int | None) -> None:
    if direction == "scaleUp" and woken is not None:
        to.settings["max"] = woken
        for window in to.settings.get("schedule", ()):
            window["min"] = min(window["min"], woken)
        to.note(where, f"became max: {woken}, since KEDA woke that many from 0, and nothing added more")
        return
    to.settings[direction]["stabilize"] = _FOREVER
    advice = (
        "if it was there to protect busy pods, use mode idle" if direction == "scaleDown" else "or use max"
    )
    to.note(where, f"{direction}.stabilize is {_FOREVER} in its place, for 0 too; shorten it later, {advice}")


def _limit(rules: Fields, select: str, to: Translation, *, growing: bool) -> int | str | None:
    steps = {
        (each.choice("type", "Pods", "Percent"), each.count("value"), max(each.count("periodSeconds"), 1))
        for each in rules.each("policies")
    }
    if growing and (not steps or (steps == _DEFAULT_GROWTH and select == "Max")):
        to.prerequisites.append(
            "Growth has no limit, where an HPA by default doubles or adds 4 pods every 15s. To slow it, set "
            "scaleUp.maxPerMinute."
        )
        return None
    if not steps:
        return None
    # A count and a percentage can be compared only at some size.
    size = max((to.settings.get("min", 0) + to.settings["max"]) / 2, 1)
    rates = sorted((kind, _per_minute(kind, value, period, growing)) for kind, value, period in steps)
    choose = max if select == "Max" else min
    kind, amount = choose(rates, key=lambda rate: rate[1] * (size / 100 if rate[0] == "Percent" else 1))
    if kind == "Percent" and not growing and amount >= 100:
        return None
    limit = f"{max(round(amount, 1), 0.1):g}%" if kind == "Percent" else max(math.floor(amount), 1)
    if len(steps) > 1 or any(period != 60 for _, _, period in steps):
        chosen = f", from the policy that holds at {size:.0f} pods" if len(steps) > 1 else ""
        to.note(
            rules.at("policies"),
            f"became maxPerMinute: {limit}{chosen}. That may be used at once, and is never below one pod a "
            "minute; check that it suits",
        )
    return limit


def _per_minute(kind: str, value: int, period: int, growing: bool) -> float:
    times = 60 / max(period, 15)  # An HPA acts no more often than this.
    if kind == "Pods":
        return value * times
    if growing:
        return min(100 * (math.pow(1 + value / 100, times) - 1), 100_000)
    return 100 * (1 - math.pow(max(1 - value / 100, 0), times))
