import gzip

import pytest

from autoscaler.core.model.observation import Finding
from autoscaler.core.model.reasons import Reason
from autoscaler.telemetry.reports import BudgetReport, PolicyReport
from tests.telemetry.boards import deployment_report, job_report, samples

AWKWARD = 'a"} 1\nbatch_autoscaler_forged{x="\\n\\",\t{é}\x1b[31m'


def policy_report(name="scaling/work", namespace="team", *, valid=True):
    problems = () if valid else (Finding(Reason.INVALID_POLICY, "broken"),)
    return PolicyReport(namespace, name, valid, True, 1, problems, ())


async def scrape(http, prefix=""):
    found = samples((await http.get("/metrics")).text)
    return [sample for sample in found if sample.name.startswith(f"batch_autoscaler_{prefix}")]


@pytest.mark.parametrize(
    ("path", "other", "field"), [("/healthz", "/readyz", "unhealthy"), ("/readyz", "/healthz", "not_ready")]
)
async def test_a_probe_fails_with_the_cause_while_the_board_says_so(http, board, path, other, field):
    setattr(board, field, "the loop is stuck")
    failed = await http.get(path)
    assert (failed.status_code, failed.text) == (503, "the loop is stuck\n")
    assert (await http.get(other)).status_code == 200

    setattr(board, field, None)
    assert (await http.get(path)).status_code == 200


@pytest.mark.parametrize("path", ["/metrics", "/healthz", "/readyz", "/status"])
async def test_the_endpoints_are_read_only(http, path):
    assert (await http.post(path)).status_code == 405


async def test_metrics_are_gzipped_only_on_request(http, board):
    board.target_reports = [job_report(f"work-{number}") for number in range(50)]

    async def fetch(encoding):
        async with http.stream("GET", "/metrics", headers={"Accept-Encoding": encoding}) as reply:
            return reply.headers.get("Content-Encoding"), b"".join([part async for part in reply.aiter_raw()])

    def steady(text):
        return [line for line in text.splitlines() if b"_process_" not in line and b"_item_age_" not in line]

    (no_encoding, plain), (encoding, packed) = await fetch("identity"), await fetch("gzip")

    assert (no_encoding, encoding) == (None, "gzip")
    assert steady(gzip.decompress(packed)) == steady(plain)
    assert len(packed) < len(plain) / 4


async def test_awkward_text_in_a_label_stays_text(http, board, metrics):
    async def scrape_with(text):
        board.target_reports = [deployment_report(text, namespace=text, policy=text)]
        board.policy_reports = [policy_report(text, text, valid=False)]
        board.budget_reports = [BudgetReport(text, 1, 1, 1)]
        metrics.query_requests.clear()
        metrics.query_requests.labels(text, "Success").inc()
        return await scrape(http)

    plain, awkward = await scrape_with("plain"), await scrape_with(AWKWARD)

    assert [(each.name, each.labels) for each in awkward] == [
        (each.name, {key: AWKWARD if value == "plain" else value for key, value in each.labels.items()})
        for each in plain
    ]
    assert (await http.get("/status", params={"name": AWKWARD})).json()["targets"][0]["name"] == AWKWARD


async def test_the_series_of_policies_follow_their_changes(http, board):
    for reports, expected in (
        ([policy_report()], {"valid": 1, "targets": 1}),
        ([policy_report(valid=False)], {"valid": 0, "targets": 1, "problem": 1}),
        ([], {}),
    ):
        board.policy_reports = reports
        assert {
            each.name.rpartition("_")[2]: each.value for each in await scrape(http, "policy_")
        } == expected


async def test_the_leader_gauge_follows_the_board(http, board):
    for board.leader in (True, False):
        assert [each.value for each in await scrape(http, "leader")] == [board.leader]


async def test_counters_that_alerts_read_start_at_zero_and_have_no_created_series(http):
    found = await scrape(http)

    assert {each.labels["outcome"]: each.value for each in await scrape(http, "writes_total")}["failed"] == 0
    assert {each.labels["source"]: each.value for each in await scrape(http, "errors_total")}["internal"] == 0
    assert not [each.name for each in found if each.name.endswith("_created")]


@pytest.mark.parametrize(
    ("query", "targets", "policies"),
    [
        ({}, ["other/Deployment/a", "team/Deployment/a", "team/Job/a", "team/Job/b"], 2),
        ({"namespace": "other"}, ["other/Deployment/a"], 1),
        ({"kind": "job"}, ["team/Job/a", "team/Job/b"], 2),
        ({"namespace": "team", "name": "a"}, ["team/Deployment/a", "team/Job/a"], 1),
        ({"name": ".*"}, [], 2),
    ],
)
async def test_status_is_narrowed_by_its_parameters(http, board, query, targets, policies):
    board.target_reports = [
        job_report("b"),
        job_report("a"),
        deployment_report("a"),
        deployment_report("a", namespace="other"),
    ]
    board.policy_reports = [policy_report(), policy_report(namespace="other")]

    status = (await http.get("/status", params=query)).json()

    assert ["{namespace}/{kind}/{name}".format(**each) for each in status["targets"]] == targets
    assert len(status["policies"]) == policies
    assert all(bool(each["decisions"]) == ("name" in query) for each in status["targets"])
