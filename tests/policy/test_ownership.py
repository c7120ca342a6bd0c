from autoscaler.policy import Target
from autoscaler.policy.ownership import CRON_JOB_KIND, Claimable, Ownership, Precedence

JOB_KIND = ("batch", "jobs")
WORK = Claimable(JOB_KIND, "work", {"team": "a"})


def ownership(*claims):
    """Each is a policy's name, its ConfigMap's creation time, and its target."""
    found = []
    for name, created_at, target in claims:
        kind = CRON_JOB_KIND if target["kind"] == "CronJob" else JOB_KIND
        found.append((Precedence(created_at, name), name, kind, Target.model_validate(target)))
    return Ownership(found)


def test_the_older_config_map_wins_then_the_first_name_however_each_claims():
    claims = ownership(
        ("a/new", 2, {"kind": "Job", "name": "work"}),
        ("z/b", 1, {"kind": "Job", "selector": "team"}),
        ("z/a", 1, {"kind": "CronJob", "selector": "when=night"}),
        ("other/job", 0, {"kind": "Job", "selector": "when=night"}),
        ("other/cron", 0, {"kind": "CronJob", "name": "work"}),
    )
    assert claims.claimants(WORK) == ["z/b", "a/new"]
    nightly = Claimable(CRON_JOB_KIND, "nightly", {"when": "night"})
    assert claims.claimants(WORK, nightly) == ["z/a", "z/b", "a/new"]


def test_unknown_labels_are_not_absent_labels():
    claims = ownership(("a/a", 0, {"kind": "Job", "selector": "!team"}))
    assert claims.claimants(WORK._replace(labels={})) == ["a/a"]
    assert claims.claimants(WORK._replace(labels=None)) == []
