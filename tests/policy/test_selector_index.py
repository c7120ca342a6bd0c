import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.policy import Selector
from autoscaler.policy.selector_index import SelectorIndex
from tests.policy.test_bounded_work import lines_run

KEYS, VALUES = st.sampled_from("abc"), st.sampled_from(["", "x", "1", "2", "3"])
FORMS = ["{0}", "!{0}", "{0}={1}", "{0}!={1}", "{0} in ({1},{2})", "{0} notin ({1},{2})", "{0}<3", "{0}>1"]
TERMS = st.builds(str.format, st.sampled_from(FORMS), KEYS, VALUES, VALUES)
SELECTORS = st.lists(TERMS, min_size=1, max_size=3).map(",".join).map(Selector.parse)


@given(
    st.lists(st.tuples(st.integers(0, 7), st.none() | SELECTORS, st.dictionaries(KEYS, VALUES)), max_size=20)
)
def test_it_agrees_with_trying_each_selector_as_they_come_and_go(steps):
    index, selectors = SelectorIndex(), {"all": Selector(())}
    index.add("all", selectors["all"])
    for item, selector, _ in steps:
        index.discard(item)
        selectors.pop(item, None)
        if selector is not None:
            index.add(item, selectors.setdefault(item, selector))
        for _, _, labels in steps:
            matching = {item for item, selector in selectors.items() if selector.matches(labels)}
            assert set(index.items(index.matching(labels))) == matching


@pytest.mark.parametrize("form", ["app=a{0},tier=web", "tier=web,app!=b{0}", "app in (a1,b{0})"])
def test_a_change_and_a_match_take_the_same_work_among_thousands(form):
    def lines_among(count):
        index = SelectorIndex()
        for number in range(count):
            index.add(number, Selector.parse(form.format(number)))
        new = Selector.parse(form.format("new"))
        return lines_run(lambda: (index.add("new", new), index.matching({"app": "a1", "tier": "web"})))

    assert lines_among(3000) == lines_among(3)
