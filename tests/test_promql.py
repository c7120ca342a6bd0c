import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler import promql


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("up", [("up", None)]),
        ('sum by (queue, vhost) (a{x="}#"}) / 1e3', [('a{x="}#"}', None)]),
        ("SUM(a) WITHOUT (b) > bool Inf", [("a", None)]),
        ("a * on (x) group_left (y) b:c unless d # e", [("a", None), ("b:c", None), ("d", None)]),
        ('rate({__name__="a"} [5m])', [('{__name__="a"}', "[5m]")]),
        ("max_over_time(sum(a)[10m:1m])", [("a", None)]),
        ("a - b offset 5m - rate(c[1m] @ end())", [("a", None)]),
        ('label_replace(a, "b", "c", "d", "e{f}")', [("a", None)]),
        ("vector(time())", []),
        ("sum by (", []),
    ],
)
def test_selectors(expression, expected):
    assert list(promql.selectors(expression)) == expected


@pytest.mark.parametrize(
    ("expression", "seconds"),
    [
        ('rate(done_total{queue=~"shard[12]"}[5m])', 300),
        ("rate(done{queue=~'shard[12]'}[5m])", 300),
        ("rate(done{queue=~`shard[12]\\`}[5m])", 300),
        (r'rate(done{queue=~"a\"}[12]"}[5m])', 300),
        ('label_replace(vector(1), "a", "[12]", "", "") * rate(done[5m])', 300),
        ("# was [1m]\nrate(done[5m])", 300),
        ("rate(done[ # not 1m]\n 5m ])", 300),
        ("rate(sum(done)[5m:15s])", 300),
        ("rate(done[5m:])", 300),
        ("max_over_time(rate(done[5m])[1h:1m])", 300),
        ("rate(done[1h2m3s500ms])", 3723.5),
        ("rate(done[300])", 300),
        ("rate(done[1.5m])", 90),
        ('done:rate5m{queue=~"shard[12]"}', None),
        ("rate(done[$__interval])", None),
        ("rate(done[4i])", None),
    ],
)
def test_first_window(expression, seconds):
    assert promql.first_window(expression) == seconds


@pytest.mark.parametrize(
    ("expression", "kept"),
    [
        ("busy", True),
        ('busy{note="sum(x)"} # max(x)', True),
        ("sum(busy)", False),
        ('sum(busy{note="by (pod)"})', False),
        ("SUM(busy) BY (queue, pod)", True),
        ('sum by ("pod") (busy)', True),
        ("sum without (queue) (busy)", True),
        ("sum without (pod) (busy)", False),
        ("max by (queue) (sum by (pod, queue) (busy))", False),
    ],
)
def test_keeps_label(expression, kept):
    assert promql.keeps_label(expression, "pod") is kept


@pytest.mark.parametrize(
    ("expression", "bare", "fills"),
    [
        ('up{job="}"} # or vector(0)', True, False),
        ('{__name__="up", a=" or vector ("}', True, False),
        ("up[1m]", False, False),
        ("up OR # none\n on() (vector(0))", False, True),
        ("up default 0", False, True),
    ],
)
def test_bare_selectors_and_made_up_values(expression, bare, fills):
    assert (promql.is_bare_selector(expression), promql.fills_gaps(expression)) == (bare, fills)


@given(st.lists(st.sampled_from([*"a1m: (){}[]\"'`#\\\n\r,", "sum", " by "]), max_size=20).map("".join))
def test_any_text_can_be_scanned(text):
    assert "".join(token.text for token in promql.scan(text)) == text
    assert all(selector.text for selector in promql.selectors(text))
    assert (promql.first_window(text) or 0) >= 0
    assert promql.keeps_label(text, "pod") or "sum" in text
