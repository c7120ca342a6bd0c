"""A pytest plugin that marks as `server` each test that starts a server or another program.

The mark follows from the code: the test, its fixtures or their helpers name `install` or `subprocess`.
A test without the mark cannot get at the servers' programs, so one that this misses fails until it is
marked by hand.
"""

import functools
import inspect
import os
import subprocess

import pytest

from autoscaler.sandbox import install

_FOLLOWED = ("tests.", "deploy.", "autoscaler.sandbox")
_NO_PROGRAMS = f"{os.devnull}/this test needs pytest.mark.server"


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    for item in items:
        fixtures = [each.func for found in item._fixtureinfo.name2fixturedefs.values() for each in found]
        if any(map(starts_a_program, [item.function, *fixtures])):
            item.add_marker(pytest.mark.server)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Around fixtures of every scope, and through a variable, so that it holds for child processes too."""
    with pytest.MonkeyPatch.context() as patch:
        if not item.get_closest_marker("server"):
            patch.setenv("BATCH_AUTOSCALER_CACHE_DIR", _NO_PROGRAMS)
        return (yield)


@functools.cache
def starts_a_program(function):
    seen, waiting = set(), [function]
    while waiting:
        thing = waiting.pop()
        if thing is install or thing is subprocess:
            return True
        if id(thing) not in seen:
            seen.add(id(thing))
            waiting += _named_by(thing)
    return False


def _named_by(thing):
    """A class's bases and methods, or the globals in a function's code."""
    if not (callable(thing) and (getattr(thing, "__module__", None) or "").startswith(_FOLLOWED)):
        return []
    if inspect.isclass(thing):
        return [*thing.__bases__, *vars(thing).values()]
    if not inspect.isfunction(function := inspect.unwrap(thing)):
        return []
    names = _names(function.__code__)
    found = [function.__globals__.get(name) for name in names]
    return found + [vars(module).get(name) for module in filter(inspect.ismodule, found) for name in names]


def _names(code):
    return set(code.co_names).union(*map(_names, filter(inspect.iscode, code.co_consts)))
