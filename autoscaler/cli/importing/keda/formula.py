"""A ScaledObject's `scalingModifiers`: several triggers as one query."""

import ast
import re

from autoscaler.cli.importing.fields import Fields, Untranslatable
from autoscaler.cli.importing.queries import NONE_BESIDES, operand
from autoscaler.cli.importing.translation import ImportedQueue, Translation
from autoscaler.policy.fields.values import parse_duration
from autoscaler.policy.spec.placeholder import is_placeholder
from autoscaler.promql import one_line

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_ARITHMETIC = re.compile(r"[-+*/().\w\s]{1,300}")


def apply_formula(modifiers: Fields, to: Translation) -> None:
    """Only arithmetic means the same in KEDA's language and in PromQL."""
    where, queues = modifiers.at("formula"), {queue.name: queue for queue in to.queues}
    target, activation = modifiers.number("target"), modifiers.number("activationTarget", 0)
    is_average = modifiers.choice("metricType", "AverageValue", "Value") == "AverageValue"
    formula = " ".join(modifiers.text("formula").split())
    if to.settings.pop("schedule", None):
        to.note(where, "takes the place of the cron triggers, so the policy has no schedule")
    used: dict[str, ImportedQueue] = {}
    depth = _as_promql(formula, queues, used)
    accesses = {queue.access for queue in used.values()}
    if depth is None or len(accesses) != 1 or not is_average:
        why = Untranslatable(
            f"{where}: has a QUERY TO FILL IN, since only + - * / on the triggers of one Prometheus, with an "
            "AverageValue target, can be translated"
        )
        to.queues = [to.to_fill_in(why, "formula", "the formula", target if is_average else None)]
        for name, queue in queues.items():
            if not is_placeholder(queue.queries["depth"]):
                to.note(where, f"its {name} is {one_line(_total(queue))}")
        if len(sources := {queue.access for queue in queues.values()}) == 1:
            to.queues[0].access = sources.pop()
        if activation:
            to.note(modifiers.at("activationTarget"), f"for this, write (x) * ((x) > bool {activation:g})")
        return
    for name in sorted(queues.keys() - used.keys()):
        to.note(where, f"does not use trigger {name}, so the policy does not either")
    if "/" in formula:
        to.note(where, "a division by 0 is no data, and holds the size")
    if "-" in formula:
        depth = f"clamp_min({depth}, 0)"  # KEDA reads less as 0.
    # One absent series empties the whole formula, which must not pass for 0.
    zeroed = [name for name, queue in used.items() if "onMissingSeries" in queue.queries]
    for name in zeroed:
        to.note(where, f"has no data while {name} has no series, which was 0 to KEDA")
    may_vanish = bool(zeroed) or any(queue.may_vanish for queue in used.values())
    queries = {"depth": depth} | _checks(list(used.values()))
    to.queues = [ImportedQueue("formula", queries, target, activation, accesses.pop(), may_vanish)]


def _as_promql(formula: str, queues: dict[str, ImportedQueue], used: dict[str, ImportedQueue]) -> str | None:
    """Adds the queues that it reads to `used`."""

    def promql(node: ast.expr) -> str:
        match node:
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return f"({promql(left)} {_OPERATORS[type(operator)]} {promql(right)})"
            case ast.UnaryOp(ast.USub(), inner):
                return f"(-{promql(inner)})"
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return str(number)
            case ast.Call(ast.Name("float"), [inner], []):
                return promql(inner)
            case ast.Name(name) if name in queues and not is_placeholder(queues[name].queries["depth"]):
                used[name] = queues[name]
                return _total(queues[name])
        raise SyntaxError

    try:
        return promql(ast.parse(formula, mode="eval").body) if _ARITHMETIC.fullmatch(formula) else None
    except SyntaxError:
        return None


def _total(queue: ImportedQueue) -> str:
    """The sum drops labels, which would keep two triggers' series from matching."""
    depth, in_flight = f"sum{operand(queue.queries['depth'])}", queue.queries.get("inFlight", NONE_BESIDES)
    return depth if in_flight == NONE_BESIDES else f"({depth} + sum{operand(in_flight)})"


def _checks(queues: list[ImportedQueue]) -> dict[str, str]:
    """What holds for all of these queues together."""
    found = {key: [each.queries[key] for each in queues if key in each.queries] for key in ("lag", "maxAge")}
    if len(found["maxAge"]) < len(queues):
        del found["maxAge"]  # The others' samples may be old by design.
    checks = {key: max(values, key=parse_duration) for key, values in found.items() if values}
    heartbeats = dict.fromkeys(each.queries["heartbeat"] for each in queues if "heartbeat" in each.queries)
    return checks | ({"heartbeat": " or ".join(heartbeats)} if heartbeats else {})
