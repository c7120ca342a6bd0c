"""The public catalogue of reasons. docs/reasons.md says what to do about each."""

from enum import StrEnum


class Reason(StrEnum):
    """A stable code for why a target has its size, or needs attention."""

    # The goal
    ITEMS_PER_WORKER = "ItemsPerWorker"
    QUEUE_EMPTY = "QueueEmpty"
    ITEMS_FLOWING = "ItemsFlowing"
    MAX_WAIT = "MaxWait"
    DEADLINE = "Deadline"
    DEADLINE_PASSED = "DeadlinePassed"
    DEADLINE_AT_RISK = "DeadlineAtRisk"
    NO_EVIDENCE = "NoEvidence"
    NO_PROGRESS = "NoProgress"
    GOAL_UNSUPPORTED = "GoalUnsupported"

    # Why there is no data
    NO_SERIES = "NoSeries"
    TOO_MANY_SERIES = "TooManySeries"
    INVALID_VALUE = "InvalidValue"
    PARTIAL_DATA = "PartialData"
    STALE_DATA = "StaleData"
    HEARTBEAT_DOWN = "HeartbeatDown"
    QUERY_REJECTED = "QueryRejected"
    QUERY_FAILED = "QueryFailed"
    QUERY_TIMEOUT = "QueryTimeout"
    ANSWER_TOO_LARGE = "AnswerTooLarge"
    SOURCE_UNAVAILABLE = "SourceUnavailable"
    AWAITING_DATA = "AwaitingData"
    TARGET_LABEL_MISSING = "TargetLabelMissing"

    # What stood between the goal and the number
    SPARE = "Spare"
    SHARED_QUEUE = "SharedQueue"
    REPLACING_STUCK = "ReplacingStuck"
    WITHIN_TOLERANCE = "WithinTolerance"
    SCALE_UP_STABILIZED = "ScaleUpStabilized"
    SCALE_DOWN_STABILIZED = "ScaleDownStabilized"
    SCALE_UP_LIMITED = "ScaleUpLimited"
    SCALE_DOWN_LIMITED = "ScaleDownLimited"
    ITEMS_TAKEN = "ItemsTaken"
    FALLBACK = "Fallback"
    AT_MIN = "AtMin"
    AT_MAX = "AtMax"
    PINNED = "Pinned"
    SCALE_UP_PAUSED = "ScaleUpPaused"
    SCALE_DOWN_PAUSED = "ScaleDownPaused"
    REMAINING_COMPLETIONS = "RemainingCompletions"
    SINGLE_COMPLETION = "SingleCompletion"
    PARALLELISM_LIMIT = "ParallelismLimit"
    BUDGET_SHARE = "BudgetShare"
    BUDGET_WAITING = "BudgetWaiting"
    BUDGET_BELOW_MIN = "BudgetBelowMin"
    GROWING = "Growing"
    DRAINING = "Draining"
    WORKERS_BUSY = "WorkersBusy"
    ELASTIC_FLOOR = "ElasticFloor"
    PODS_UNKNOWN = "PodsUnknown"
    CONTESTED = "Contested"

    # The brake on launching
    WORKERS_FAILING = "WorkersFailing"
    WORKERS_EXITING = "WorkersExiting"

    # Capacity that does not arrive
    PODS_NOT_CREATED = "PodsNotCreated"
    UNSCHEDULABLE = "Unschedulable"
    PODS_FAILING = "PodsFailing"
    PODS_NOT_STARTING = "PodsNotStarting"
    SIDECAR_RUNNING = "SidecarRunning"
    FAILURE_BACKOFF = "FailureBackoff"
    AWAITING_TERMINATION = "AwaitingTermination"
    WAITING_FOR_QUOTA = "WaitingForQuota"

    # Why a target is left alone
    PAUSED = "Paused"
    INVALID_ANNOTATION = "InvalidAnnotation"
    SUSPENDED = "Suspended"
    FINISHING = "Finishing"
    FINISHED = "Finished"
    DELETING = "Deleting"
    SEALED = "Sealed"
    MANAGED_ELSEWHERE = "ManagedElsewhere"
    HPA_CONFLICT = "HPAConflict"
    INVALID_TEMPLATE = "InvalidTemplate"
    NOT_ELASTIC = "NotElastic"
    BUDGET_UNAVAILABLE = "BudgetUnavailable"
    TARGET_UNREADABLE = "TargetUnreadable"

    # What needs a person
    STALLED = "Stalled"
    PARKED = "Parked"
    PARKED_WITH_DEADLINE = "ParkedWithDeadline"
    ITEMS_ABANDONED = "ItemsAbandoned"
    DRAIN_STUCK = "DrainStuck"
    SEALED_WITH_BACKLOG = "SealedWithBacklog"
    FINISHED_WITH_BACKLOG = "FinishedWithBacklog"
    WRITE_FAILED = "WriteFailed"

    # About a policy
    INVALID_POLICY = "InvalidPolicy"
    POLICY_CONFLICT = "PolicyConflict"
    TARGET_NOT_FOUND = "TargetNotFound"
    UNKNOWN_KIND = "UnknownKind"
    WATCH_FAILED = "WatchFailed"
