"""The targets' series, and the cache behind them."""

import random

import pytest

from autoscaler.core.model.observation import Finding
from autoscaler.core.model.readings import Missing
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.reports import TargetReport
from autoscaler.telemetry.target_metrics import TargetExposition
from tests.telemetry.boards import NOW, deployment_report, job_report, samples

NO_SERIES = Missing(Reason.NO_SERIES, "nothing matched")


def render(reports, now=NOW, exposition=None):
    return b"".join((exposition or TargetExposition()).render(reports, now)).decode()


def values(text):
    return {sample.name.removeprefix("batch_autoscaler_"): sample.value for sample in samples(text)}


def _change(reports, rng):
    name = f"work-{rng.randrange(200)}"
    report = reports.get(name)
    match rng.randrange(7) if report else 0:
        case 0:
            reports[name] = rng.choice((job_report, deployment_report))(name, rng.randrange(4))
        case 1:
            del reports[name]
        case 2:
            depth = rng.choice((NO_SERIES, rng.randrange(4)))
            report.decision = deployment_report(name, depth).decision
        case 3:
            report.scale_ups += 1
            report.interrupted_pods += rng.randrange(2)
        case 4:
            report.write_failure = None if report.write_failure else Finding(Reason.WRITE_FAILED, "403")
        case 5:
            report.policy = f"scaling/{rng.randrange(3)}"
        case 6:
            report.decision = None


def test_the_cache_gives_the_text_of_a_fresh_render():
    rng, cached, now = random.Random(1), TargetExposition(), NOW
    reports = {f"work-{number}": job_report(f"work-{number}") for number in range(150)}

    for changes in (0, 0, 1, 1, 1, 5, 5, 30, 30, 300):
        for _ in range(changes):
            _change(reports, rng)
        now += rng.choice((0, 15))
        assert render(list(reports.values()), now, cached) == render(list(reports.values()), now)

    assert not samples(render([], now, cached))


def test_the_cache_tells_apart_numbers_with_one_hash():
    cached, report = TargetExposition(), deployment_report()
    for count in (1, 2**61):
        report.removed_pods = count
        assert values(render([report], exposition=cached))["removed_pods_total"] == count


def test_a_label_comes_back_as_it_was():
    report = deployment_report()
    report.policy = 'a\\n"b"\n{é}'
    assert {sample.labels["policy"] for sample in samples(render([report]))} == {report.policy}


def test_missing_data_is_no_depth_of_zero():
    missing, empty = (values(render([deployment_report(depth=depth)])) for depth in (NO_SERIES, 0))

    assert (missing.get("queue_depth"), missing["data_missing"]) == (None, 1)
    assert (empty["queue_depth"], empty["data_missing"]) == (0, 0)


@pytest.mark.parametrize(("later", "left"), [(0, 60), (45, 15), (100, 0)])
def test_the_eta_counts_down_between_decisions(later, left):
    assert values(render([job_report()], NOW + later))["eta_seconds"] == left


def test_a_target_without_a_decision_has_no_series():
    assert not samples(render([TargetReport("team", "Job", "new", "scaling/work")]))


def test_a_recreated_target_is_listed_once():
    assert render([deployment_report(depth=1), deployment_report(depth=2)]) == render(
        [deployment_report(depth=2)]
    )
