"""The public Python names, and the codes that users match on."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import pytest

from autoscaler.policy import Policy, PolicyError, parse_policy
from autoscaler.simulator import InputError, Item, Point, Result, Scores, Settings, simulate
from tests.release.documents import POLICIES
from tests.release.pins import hold, members

PUBLIC = {
    "autoscaler": "__version__",
    "autoscaler.policy": "parse_policy Policy PolicyError",
    "autoscaler.simulator": "simulate Item Settings Result Scores Point InputError",
}


def signature(thing):
    found = {}
    for position, parameter in enumerate(inspect.signature(thing).parameters.values()):
        facts = found[parameter.name] = {"required": parameter.default is parameter.empty}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts["position"] = position
        if isinstance(parameter.default, int | float | str | None):
            facts["default"] = parameter.default
    return found


def attributes(value):
    """Those of a policy, all the way down, as a caller reads them."""
    if hasattr(type(value), "model_fields"):
        return {name: attributes(getattr(value, name)) for name in type(value).model_fields}
    return [attributes(item) for item in value] if isinstance(value, tuple) else value


def test_names_signatures_and_fields():
    for module, names in PUBLIC.items():
        assert set(names.split()) <= set(dir(importlib.import_module(module)))
    callables = (parse_policy, simulate, Item, Settings, Result, Scores, Point)
    policy = parse_policy(POLICIES["every field"])
    assert isinstance(policy, Policy)
    hold("python", {each.__name__: signature(each) for each in callables} | {"Policy": attributes(policy)})


def test_the_fields_of_a_policy_with_several_queues():
    hold("python_queues", attributes(parse_policy(POLICIES["several queues"])))


def test_errors():
    with pytest.raises(PolicyError) as raised:
        parse_policy(POLICIES["the least"] + "maximum: 3\n", "p.yaml")
    [problem] = raised.value.problems
    assert (problem.file, problem.line, problem.field) == ("p.yaml", 5, "maximum")
    with pytest.raises(InputError):
        simulate([], parse_policy(POLICIES["the least"]), Settings())
    assert issubclass(PolicyError, ValueError)
    assert issubclass(InputError, ValueError)


def test_a_simulation():
    result = simulate([Item(0, 10), Item(5, 10)], parse_policy(POLICIES["the least"]), Settings(startup=1))
    assert isinstance(result, Result)
    assert dataclasses.asdict(result.scores).items() >= {"items": 2, "finished": 2, "interrupted": 0}.items()
    assert isinstance(result.series[0], Point)


def test_the_codes_of_reasons_and_events():
    """The page is held equal to the code by tests/core/test_reasons.py."""
    page = (Path(__file__).parents[2] / "docs" / "reasons.md").read_text()
    hold("reasons", members(re.findall(r"^\| `([A-Z]\w+)`", page, re.MULTILINE)))
