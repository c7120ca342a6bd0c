import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler import promql

WORDS = ("sum", " by ", " with(", "=", " or ", "union(", " prefix", " offset ")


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
        ('info(a, {version=~".+"}) + info({b="c"})', [("a", None), ('{b="c"}', None)]),
        ("max_over_time(sum(a + b)[10m:1m] offset 1h) + c", [("c", None)]),
        ("(a + b) @ 100 + sum(c) by (d) * e", [("c", None), ("e", None)]),
        ("increase(a[5m] anchored) + b smoothed + c[1m] anchored offset 1h", [("a", "[5m]"), ("b", None)]),
        ("a default b if c ifnot default", [("a", None), ("b", None), ("c", None), ("default", None)]),
        ("abs(a) keep_metric_names + sum(b) by (c) limit 3", [("a", None), ("b", None)]),
        ("a + on (x) fill (0) b", [("a", None), ("b", None)]),
        ('a * on (x) group_left (*) prefix "p" b', [("a", None), ("b", None)]),
        ('WITH (q = a{x="y"}, f(m) = sum(m), l = {x="y"},) f(q) + b', [('a{x="y"}', None), ("b", None)]),
        ("with (q = a) b + q", [("a", None), ("b", None)]),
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


@pytest.mark.parametrize(
    "expression",
    [
        "sum(x) or 0",
        "sum(x) or (-0.0)",
        "sum(x or on (queue) vector(1))",
        "sum(x) or ignoring (a) sum(vector(0))",
        "sum(x) default 5",
        "sum(x) or 0 * sum(up)",
        "x or on () up * 0",
        "x or y or absent(x) - 1",
        "x + fill(0) y",
        "x + on (queue) fill_right (0) y",
        "keep_last_value(x)",
        "sum(union(x, 0))",
    ],
)
def test_each_way_of_filling_a_gap_is_seen(expression):
    assert promql.fills_gaps(expression)


@pytest.mark.parametrize(
    "expression",
    [
        "x or y",
        "x or y * 0.5",
        "x or x offset 1m",
        "x default y",
        "default + 0",
        "sum by (fill, default) (x) > 0",
        "union(x, y)",
        "sum(x) or 0 * sum(up == 1)",
        "sum(x) or (vector(0) and on () up > 0)",
    ],
)
def test_an_alternative_that_is_measured_fills_no_gap(expression):
    assert not promql.fills_gaps(expression)


@pytest.mark.parametrize(
    ("expression", "selector"),
    [
        ('WITH (f = {a="b"}) x{f}', "x{f}"),
        ('WITH (f(q) = x{queue=q}) f("a")', "x{queue=q}"),
        ('WITH (m = x) m{a="b"}', 'm{a="b"}'),
        ('WITH (queue = x{queue="a"}) sum(queue)', None),
    ],
)
def test_a_selector_built_from_a_template_is_named(expression, selector):
    assert promql.templated_selector(expression) == selector


@given(st.lists(st.sampled_from([*"a1m: (){}[]\"'`#\\\n\r,", *WORDS]), max_size=20).map("".join))
def test_any_text_can_be_scanned(text):
    assert "".join(token.text for token in promql.scan(text)) == text
    assert all(selector.text for selector in promql.selectors(text))
    assert (promql.first_window(text) or 0) >= 0
    assert promql.keeps_label(text, "pod") or "sum" in text
    assert not promql.fills_gaps(text) or "or" in text or "union" in text
    assert promql.templated_selector(text) is None or "with" in text


def test_one_line_keeps_the_meaning():
    assert promql.one_line('sum( # all\n  a{b="c  # d"}\n)\n') == 'sum( a{b="c  # d"} )'
