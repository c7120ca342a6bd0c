import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.prometheus import joining, query_state


@pytest.mark.parametrize(
    "expression", ["a)", "(a", ") or (", "(a]", 'a{b="c}', "a{b=`\\`}", "a\\)", "# a", "(a # )"]
)
def test_what_might_escape_its_brackets_is_never_joined(expression):
    assert joining.enclosable(expression) is None


@given(st.text(alphabet="a (){}[]\"'`#\\\n\r,", max_size=20))
def test_what_is_enclosable_stays_so(text):
    if (kept := joining.enclosable(text)) is not None:
        assert joining.enclosable(f"({kept})") == f"({kept})"


def test_long_expressions_make_smaller_requests():
    known = query_state.QueryStates()
    expressions = [f"a{number}" + " + a" * 200 for number in range(100)]
    batches = list(query_state.batches(known.of(expression, 0) for expression in expressions))
    assert [state.expression for batch in batches for state in batch] == expressions
    assert (
        max(len(joining.join([h.enclosable for h in batch])) for batch in batches)
        <= query_state.MAX_BATCH_BYTES
    )


def test_an_expression_no_longer_asked_is_forgotten():
    known = query_state.QueryStates()
    first = known.of("a", 0)
    assert known.of("a", 1) is first
    assert known.of("a", 2 * query_state.MEMORY) is not first
