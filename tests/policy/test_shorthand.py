import pytest

from autoscaler.policy import PolicyError, parse_config, parse_policy

POLICY = {
    "target": "{kind: Job, name: a}",
    "queue": "{depth: a, inFlight: b}",
    "goal": "{itemsPerWorker: 1}",
    "max": "5",
}


def policy_with(line):
    lines = [f"{key}: {value}" for key, value in POLICY.items() if not line.startswith(f"{key}:")]
    return "\n".join([*lines, line])


def suggestion(parse, text):
    with pytest.raises(PolicyError) as refusal:
        parse(text)
    (problem,) = refusal.value.problems
    return problem.suggestion


@pytest.mark.parametrize(
    ("written", "right"),
    [
        ("target: job/render", "target: {kind: Job, name: render}"),
        ("target: deploy/web", "target: {kind: Deployment, name: web}"),
        ("target: deployment.apps/web", "target: {kind: Deployment, name: web}"),
        ("target: CronJob nightly", "target: {kind: CronJob, name: nightly}"),
        ("target: StatefulSet", "target: {kind: StatefulSet, name: my-workers}"),
        ("target: render", "target: {kind: Job, name: render}"),
        ("target: app=render,tier=gpu", "target: {kind: Job, selector: 'app=render,tier=gpu'}"),
        ("goal: 5", "goal: {itemsPerWorker: 5}"),
        ("goal: 5m", "goal: {maxWait: 5m}"),
        ("goal: finishWithin=2h", "goal: {finishWithin: 2h}"),
        ("goal: 06:00", "goal: {finishBy: {time: '06:00'}}"),
        ("queue: sum(a{b='c'})", "queue: {depth: 'sum(a{b=''c''})'}"),
        ("worker: one-item", "worker: {lifetime: one-item}"),
        ("worker: 30s", "worker: {itemDuration: 30s}"),
        ("scaleUp: 50%", "scaleUp: {maxPerMinute: 50%}"),
        ("scaleDown: idle", "scaleDown: {mode: idle}"),
        ("scaleDown: 5m", "scaleDown: {stabilize: 5m}"),
        ("fallback: 3", "fallback: {after: 5m, workers: 3}"),
        ("budget: gpus", "budget: {name: gpus}"),
        ("schedule: 0 8 * * *", "schedule: [{cron: '0 8 * * *', duration: 1h, min: 1}]"),
    ],
)
def test_a_shorthand_gets_a_line_that_works(written, right):
    assert suggestion(parse_policy, policy_with(written)) == f"write {right}"
    assert parse_policy(policy_with(right))


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("goal: {finishBy: 6am Europe/Berlin}", "write finishBy: {time: 6am, timezone: Europe/Berlin}"),
        ("schedule: ['@daily']", "write - {cron: '@daily', duration: 1h, min: 1}"),
        ("goal: fast", "its fields are itemsPerWorker, maxWait,"),
        ("goal: [5]", "its fields are itemsPerWorker, maxWait,"),
    ],
)
def test_inner_shorthands_and_values_that_suggest_nothing(written, said):
    assert suggestion(parse_policy, policy_with(written)).startswith(said)


@pytest.mark.parametrize(
    ("written", "right"),
    [
        ("sources: http://me:s3cret@a", "sources: {default: {url: URL}}"),
        ("sources: {main: 'http://me:s3cret@a'}", "main: {url: URL}"),
        ("sources: {goal: 'http://me:s3cret@a'}", "goal: {url: URL}"),
        (
            "sources: {a: {url: 'http://a', basicAuth: 'me:s3cret'}}",
            "basicAuth: {username: USER, passwordFile: FILE}",
        ),
        ("sources: {a: {url: 'http://a', sigv4: eu-west-1}}", "sigv4: {region: eu-west-1}"),
        ("budgets: {gpus: 8}", "gpus: {limit: 8, namespaces: [default]}"),
    ],
)
def test_the_configs_shorthands_repeat_no_secret(written, right):
    assert suggestion(parse_config, written) == f"write {right}"
