"""A ScaledObject's `scalingModifiers`: several triggers as one query."""

import ast
import re

from autoscaler.cli.importing.fields import Fields, Untranslatable
from autoscaler.cli.importing.queries import operand
from autoscaler.cli.importing.translation import ImportedQueue, Translation

_OPERATORS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}
_ARITHMETIC = re.compile(r"[-+*/().\w\s]{1,300}")


def apply_formula(modifiers: Fields, to: Translation) -> None:
    """Only arithmetic means the same in KEDA's language and in PromQL."""
    refusal = Untranslatable(
        f"{modifiers.at('formula')}: only + - * / on the triggers of one Prometheus, with an AverageValue "
        "target, can be translated; import it without scalingModifiers, then write the formula as queue.depth"
    )
    queues, used = {queue.name: queue for queue in to.queues}, {}

    def promql(node: ast.expr) -> str:
        match node:
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return f"({promql(left)} {_OPERATORS[type(operator)]} {promql(right)})"
            case ast.Constant(int() | float() as number) if not isinstance(number, bool):
                return str(number)
            case ast.Call(ast.Name("float"), [inner], []):
                return promql(inner)
            case ast.Name(name) if name in queues:
                used[name] = queues[name]
                parts = [
                    used[name].queries[key] for key in ("depth", "inFlight") if key in used[name].queries
                ]
                # The sum drops labels, which would keep two triggers' series from matching.
                sums = [f"sum{operand(part)}" for part in parts]
                return sums[0] if len(sums) == 1 else f"({' + '.join(sums)})"
        raise refusal

    formula = " ".join(modifiers.text("formula").split())
    if (
        not _ARITHMETIC.fullmatch(formula)
        or modifiers.choice("metricType", "AverageValue", "Value") == "Value"
    ):
        raise refusal
    try:
        depth = promql(ast.parse(formula, mode="eval").body)
    except SyntaxError:
        raise refusal from None
    accesses = {queue.access for queue in used.values()}
    if len(accesses) != 1:
        raise refusal
    for name in sorted(queues.keys() - used.keys()):
        to.note(modifiers.at("formula"), f"does not use trigger {name}, so the policy does not either")
    if to.settings.pop("schedule", None):
        to.note(modifiers.at("formula"), "does not use the cron triggers, so the policy has no schedule")
    checks = {
        key: value for queue in used.values() for key, value in queue.queries.items() if key != "inFlight"
    }
    target, activation = modifiers.number("target"), modifiers.number("activationTarget", 0)
    to.queues = [ImportedQueue("formula", checks | {"depth": depth}, target, activation, accesses.pop())]
