import pytest

from tests.release.pins import breaches, extended

RELEASED = {"flag": {"default": 3, "order": ["a", {"b": 1}]}}


def test_additions_pass():
    today = {"flag": {"default": 3, "order": ["a", {"b": 1, "c": 2}], "more": 1}, "new": {}}
    assert not list(breaches(RELEASED, today, ""))


@pytest.mark.parametrize(
    "flag", [{"default": 3}, {"default": 4, "order": ["a", {"b": 1}]}, {"default": 3, "order": ["a"]}, None]
)
def test_a_removal_or_a_change_fails_and_cannot_be_recorded_over(flag):
    assert list(breaches(RELEASED, {"flag": flag}, ""))
    assert extended(RELEASED, {"flag": flag, "new": 1}) == {**RELEASED, "new": 1}
