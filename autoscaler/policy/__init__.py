"""Policies and the operator's config: schema, defaults, parsing and error messages."""

# Every import is an export.
# ruff: noqa: F401
# mypy: implicit-reexport

from autoscaler.policy.annotations import (
    DEADLINE_ANNOTATION,
    NO_ANNOTATIONS,
    PAUSED_ANNOTATION,
    PINNED_ANNOTATION,
    POLICY_LABEL,
    POLICY_SELECTOR,
    Annotations,
    parse_annotations,
)
from autoscaler.policy.document.text import read_file, read_stream
from autoscaler.policy.fields.selector import Selector
from autoscaler.policy.fields.values import Rate, parse_duration
from autoscaler.policy.manifests import ParsedFile, load_policies, parse_file
from autoscaler.policy.parser import Parsed, load_config, parse_config, parse_config_map, parse_policy
from autoscaler.policy.problems import PolicyError, Problem
from autoscaler.policy.spec.config import (
    BudgetConfig,
    Grant,
    OperatorConfig,
    SourceConfig,
)
from autoscaler.policy.spec.policy import Policy
from autoscaler.policy.spec.sections import (
    BudgetClaim,
    Combine,
    Fallback,
    FinishBy,
    GoalSpec,
    Lifetime,
    Mode,
    NamedQueueSpec,
    OnMissingSeries,
    QueueSpec,
    ScaleDown,
    ScaleUp,
    Window,
    WorkerSpec,
)
from autoscaler.policy.spec.target import TargetSpec

# Earlier names of these classes.
Goal, Queue, Target, Worker = GoalSpec, QueueSpec, TargetSpec, WorkerSpec
