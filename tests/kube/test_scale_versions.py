import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autoscaler.kube import LabelSelector, Scale, selector_string
from autoscaler.kube.model.objects import MatchExpression
from autoscaler.kube.model.scale_versions import SCALE_VERSIONS, WireScale, from_wire, to_wire

words = st.text("abz019", min_size=1, max_size=4)
keys = st.builds("{}{}".format, st.sampled_from(["", "example.com/", "a-b_"]), words)
labels = st.dictionaries(keys, words | st.just(""), max_size=3)
requirements = st.builds(
    MatchExpression, keys, st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist"]), st.tuples(words, words)
)
selectors = st.builds(LabelSelector, labels, st.lists(requirements, max_size=2).map(tuple))
counts = st.integers(0, 2**31 - 1)
scales = st.builds(Scale, words, words, counts, words, words, counts, selectors.map(selector_string))
old_versions = st.sampled_from(SCALE_VERSIONS[1:])


def read(wire):
    return from_wire(msgspec.json.decode(msgspec.json.encode(wire), type=WireScale))


@given(scales, st.permutations(SCALE_VERSIONS))
def test_a_scale_survives_every_version(scale, versions):
    converted = scale
    for version in versions:
        converted = read(to_wire(converted, version))
        assert converted == scale


@given(selectors, old_versions)
def test_old_versions_get_a_map_only_if_it_says_everything(selector, version):
    status = to_wire(Scale("n", "x", 1, selector=selector_string(selector)), version)["status"]
    assert status.get("selector", {}) == ({} if selector.match_expressions else selector.match_labels)


@given(labels, old_versions)
def test_an_old_scale_with_only_a_map_keeps_it(match_labels, version):
    wire = {"apiVersion": version, "kind": "Scale", "metadata": {"name": "x"}, "spec": {}}
    scale = read({**wire, "status": {"selector": match_labels}})
    assert scale.replicas == 0
    assert to_wire(scale, version)["status"].get("selector", {}) == match_labels


def test_another_object_is_not_a_scale_of_zero():
    with pytest.raises(msgspec.ValidationError):
        read({"apiVersion": "apps/v1beta1", "kind": "Deployment", "metadata": {"name": "x"}})


def test_selectors_are_written_in_kubectl_syntax():
    expressions = (
        MatchExpression("c", "In", ("y", "x")),
        MatchExpression("d", "NotIn", ("z",)),
        MatchExpression("e", "Exists"),
        MatchExpression("f", "DoesNotExist"),
    )
    selector = LabelSelector({"b": "2", "a": "1"}, expressions)
    assert selector_string(selector) == "a=1,b=2,c in (x,y),d notin (z),e,!f"
