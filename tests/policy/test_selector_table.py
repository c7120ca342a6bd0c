from hypothesis import given
from hypothesis import strategies as st

from autoscaler.policy import Selector
from autoscaler.policy.selector_table import SelectorTable, bit_set

KEYS, VALUES = st.sampled_from("abc"), st.sampled_from(["", "x", "1", "2", "3"])
FORMS = ["{0}", "!{0}", "{0}={1}", "{0}!={1}", "{0} in ({1},{2})", "{0} notin ({1},{2})", "{0}<3", "{0}>1"]
TERMS = st.builds(str.format, st.sampled_from(FORMS), KEYS, VALUES, VALUES)
SELECTORS = st.lists(TERMS, min_size=1, max_size=3).map(",".join).map(Selector.parse)


@given(st.lists(SELECTORS, max_size=12), st.lists(st.dictionaries(KEYS, VALUES), max_size=8))
def test_it_agrees_with_trying_each_selector(selectors, objects):
    table = SelectorTable(dict(enumerate([*selectors, Selector(())])))
    for labels in objects:
        matching = [number for number, selector in enumerate(selectors) if selector.matches(labels)]
        assert table.matching(labels) == bit_set([*matching, len(selectors)])
