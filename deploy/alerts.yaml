# Prometheus alerting rules. docs/runbook.md says what to do about each.
#
# An installation is (cluster, namespace, job): labels that Prometheus adds, of which any may be absent.
# No alert keeps a replica's labels, and most look back a minute or two, so a failover neither doubles
# an alert nor restarts its `for`.
groups:
  - name: batch-autoscaler.controller
    rules:
      - alert: BatchAutoscalerAbsent
        expr: |
          max by (cluster, namespace, job) (
            max_over_time(batch_autoscaler_leader[1d])
          )
          unless max by (cluster, namespace, job) (
            batch_autoscaler_leader
          )
          or absent_over_time(batch_autoscaler_leader[1d])
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of batch-autoscaler is being scraped.
          description: >-
            No replica{{ with $labels.job }} of {{ . }}{{ end }} answers, so its targets may not be scaled,
            and no other alert about them can fire.
          runbook: docs/runbook.md#batchautoscalerabsent

      - alert: BatchAutoscalerNoLeader
        expr: |
          max by (cluster, namespace, job) (
            batch_autoscaler_leader
          ) == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of batch-autoscaler leads.
          description: >-
            No replica of {{ $labels.job }} holds the Lease, so every target stays at its size.
          runbook: docs/runbook.md#batchautoscalernoleader

      - alert: BatchAutoscalerSeveralLeaders
        expr: |
          sum by (cluster, namespace, job) (
            batch_autoscaler_leader
          ) > 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Several replicas of batch-autoscaler scale at once.
          description: >-
            {{ $value }} replicas of {{ $labels.job }} act as leader, so budgets and rate limits do not
            hold.
          runbook: docs/runbook.md#batchautoscalerseveralleaders

      - alert: BatchAutoscalerConfigNotReloaded
        expr: |
          min by (cluster, namespace, job) (
            batch_autoscaler_config_valid
          ) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: The operator's config cannot be used.
          description: >-
            {{ $labels.job }} runs on its last good config, and a replica that restarts will not come up.
          runbook: docs/runbook.md#batchautoscalerconfignotreloaded

      - alert: BatchAutoscalerWatchFailing
        expr: |
          max by (cluster, namespace, job) (
            batch_autoscaler_failing_watches
          ) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: batch-autoscaler cannot watch the cluster.
          description: >-
            {{ $value }} watches of {{ $labels.job }} receive no changes.
          runbook: docs/runbook.md#batchautoscalerwatchfailing

      - alert: BatchAutoscalerInternalErrors
        expr: |
          sum by (cluster, namespace, job) (
            increase(batch_autoscaler_errors_total{source="internal"}[10m])
          ) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: batch-autoscaler keeps meeting a bug.
          description: >-
            {{ $labels.job }} keeps logging internal errors, and some targets may not be scaled.
          runbook: docs/runbook.md#batchautoscalerinternalerrors

  - name: batch-autoscaler.policies
    rules:
      - alert: BatchAutoscalerInvalidPolicy
        expr: |
          min by (cluster, namespace, job, target_namespace, policy) (
            min_over_time(batch_autoscaler_policy_valid[2m])
          ) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: A policy cannot be used.
          description: >-
            The latest text of policy {{ $labels.target_namespace }}/{{ $labels.policy }} is refused. Its
            last good version, if any, holds only until the controller restarts.
          runbook: docs/runbook.md#batchautoscalerinvalidpolicy

      - alert: BatchAutoscalerPolicyNotApplied
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, reason) (
            max_over_time(batch_autoscaler_policy_problem{reason=~"PolicyConflict|UnknownKind|WatchFailed"}[2m])
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A valid policy does not reach its targets.
          description: >-
            Policy {{ $labels.target_namespace }}/{{ $labels.policy }} reports {{ $labels.reason }}.
          runbook: docs/runbook.md#batchautoscalerpolicynotapplied

      - alert: BatchAutoscalerNoData
        expr: |
          count by (cluster, namespace, job, target_namespace, policy) (
            max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
              max_over_time(batch_autoscaler_data_missing[2m])
            ) == 1
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A policy's queries give no usable data.
          description: >-
            {{ $value }} targets of policy {{ $labels.target_namespace }}/{{ $labels.policy }} do not follow
            their queue.
          runbook: docs/runbook.md#batchautoscalernodata

      - alert: BatchAutoscalerWritesFailing
        expr: |
          count by (cluster, namespace, job, target_namespace, policy) (
            max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
              max_over_time(batch_autoscaler_condition{reason="WriteFailed"}[2m])
            )
          )
          and on (cluster, namespace, job)
          increase(batch_autoscaler_writes_total{outcome="failed"}[5m]) > 0
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: Resizes are refused.
          description: >-
            {{ $value }} targets of policy {{ $labels.target_namespace }}/{{ $labels.policy }} cannot be
            resized.
          runbook: docs/runbook.md#batchautoscalerwritesfailing

  - name: batch-autoscaler.targets
    rules:
      - alert: BatchAutoscalerWaitGoalMissed
        # For over a fifth of the last 15 minutes, so that waits which rise and fall count too.
        expr: |
          sum by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            increase(batch_autoscaler_wait_goal_missed_seconds_total[15m])
          ) > 180
          unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_target_info{dry_run="true"}[15m])
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Items wait longer than the goal allows.
          description: >-
            An item of {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} was
            past its maxWait for {{ $value | humanizeDuration }} of the last 15 minutes.
          runbook: docs/runbook.md#batchautoscalerwaitgoalmissed

      - alert: BatchAutoscalerBacklogGrowingAtMax
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            avg_over_time(batch_autoscaler_queue_depth[5m])
          )
          > max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            avg_over_time(batch_autoscaler_queue_depth[5m] offset 5m)
          )
          and on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_desired_workers[2m])
            >= (max_over_time(batch_autoscaler_max_workers[2m]) > 0)
          unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_target_info{dry_run="true"}[2m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A queue keeps growing although its target is at max.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} is at max,
            and about {{ $value | printf "%.0f" }} items wait.
          runbook: docs/runbook.md#batchautoscalerbackloggrowingatmax

      - alert: BatchAutoscalerCapacityBlocked
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason=~"Unschedulable|PodsNotCreated|PodsFailing|PodsNotStarting|FailureBackoff|AwaitingTermination|SidecarRunning|Suspended"}[2m])
            or (
              max_over_time(batch_autoscaler_condition{reason="WaitingForQuota"}[2m])
              unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
              max_over_time(batch_autoscaler_ready_workers[2m]) > 0
            )
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: The workers that were asked for do not arrive.
          description: >-
            Pods of {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} are
            not being created, admitted or scheduled, or cannot work.
          runbook: docs/runbook.md#batchautoscalercapacityblocked

      - alert: BatchAutoscalerStalled
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="Stalled"}[2m])
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Items wait, and no worker starts.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} runs fewer
            workers than it needs, and none has started for longer than a start should take.
          runbook: docs/runbook.md#batchautoscalerstalled

      - alert: BatchAutoscalerJobEndedWithBacklog
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason=~"SealedWithBacklog|FinishedWithBacklog"}[2m])
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Items wait for a Job that will start no more pods.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} is sealed or
            finished, and no other Job of its policy takes its queue.
          runbook: docs/runbook.md#batchautoscalerjobendedwithbacklog

      - alert: BatchAutoscalerJobParkedWithBacklog
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="Parked"}[2m])
            and ignoring (reason) max_over_time(batch_autoscaler_queue_depth[2m]) > 0
            and ignoring (reason) max_over_time(batch_autoscaler_max_workers[2m]) > 0
            unless ignoring (reason)
            max_over_time(batch_autoscaler_reason{reason=~"Pinned|ScaleUpPaused|SharedQueue|MaxWait"}[2m])
          )
          unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_target_info{dry_run="true"}[2m])
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A Job is at parallelism 0 while items wait.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} runs no pod,
            although its queue is not empty.
          runbook: docs/runbook.md#batchautoscalerjobparkedwithbacklog

      - alert: BatchAutoscalerJobParkedWithDeadline
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="ParkedWithDeadline"}[2m])
          )
          unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_target_info{dry_run="true"}[2m])
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: A Job's activeDeadlineSeconds is running out while it has no pods.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} is at
            parallelism 0, and Kubernetes will fail it when its activeDeadlineSeconds has passed.
          runbook: docs/runbook.md#batchautoscalerjobparkedwithdeadline

      - alert: BatchAutoscalerJobParkedForLong
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="Parked"}[2m])
            and ignoring (reason) max_over_time(batch_autoscaler_remaining_completions[2m]) > 0
            unless ignoring (reason) max_over_time(batch_autoscaler_reason{reason="Pinned"}[2m])
          )
          unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_target_info{dry_run="true"}[2m])
        for: 12h
        labels:
          severity: info
        annotations:
          summary: A Job with completions left has long been at parallelism 0.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} cannot finish
            until more items arrive.
          runbook: docs/runbook.md#batchautoscalerjobparkedforlong

      - alert: BatchAutoscalerWorkInterrupted
        # The second term catches a counter that is already above 0 when it is first scraped.
        expr: |
          group by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            increase(batch_autoscaler_interrupted_pods_total[15m]) > 0
            or (
              last_over_time(batch_autoscaler_interrupted_pods_total[15m]) > 0
              unless last_over_time(batch_autoscaler_interrupted_pods_total[15m])
                == last_over_time(batch_autoscaler_interrupted_pods_total[30m] offset 15m)
            )
          )
          unless on (cluster, namespace, job, target_namespace, policy, target_kind, target_name)
          max_over_time(batch_autoscaler_target_info{mode="immediate"}[15m])
        labels:
          severity: warning
        annotations:
          summary: A shrink removed a pod that it meant to keep.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} lost a
            started pod in the last 15 minutes. Its item may need to be queued again.
          runbook: docs/runbook.md#batchautoscalerworkinterrupted

      - alert: BatchAutoscalerDeadlineAtRisk
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="DeadlineAtRisk"}[1m])
          )
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: A Job will miss its deadline.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} cannot finish
            in time, even with as many workers as it may have.
          runbook: docs/runbook.md#batchautoscalerdeadlineatrisk

      - alert: BatchAutoscalerDeadlinePassed
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="DeadlinePassed"}[2m])
          )
        labels:
          severity: warning
        annotations:
          summary: A Job has missed its deadline.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} is past its
            deadline and has not finished.
          runbook: docs/runbook.md#batchautoscalerdeadlinepassed

      - alert: BatchAutoscalerNoProgress
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="NoProgress"}[2m])
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: Workers finish no items.
          description: >-
            Items wait for {{ $labels.target_kind }}
            {{ $labels.target_namespace }}/{{ $labels.target_name }}, but none finishes, so it is not being
            grown.
          runbook: docs/runbook.md#batchautoscalernoprogress

      - alert: BatchAutoscalerLaunchingBraked
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name, reason) (
            max_over_time(batch_autoscaler_condition{reason=~"WorkersFailing|WorkersExiting|ItemsAbandoned"}[2m])
          )
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: New workers would not move their queue.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} reports
            {{ $labels.reason }}, so workers are started rarely or not at all.
          runbook: docs/runbook.md#batchautoscalerlaunchingbraked

      - alert: BatchAutoscalerPodsStayGated
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            min_over_time(batch_autoscaler_gated_pods[2m]) > 0
            and min_over_time(batch_autoscaler_desired_workers[2m])
              > max_over_time(batch_autoscaler_current_workers[2m])
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: Pods that are wanted stay behind their scheduling gate.
          description: >-
            {{ $value }} pods of Job {{ $labels.target_namespace }}/{{ $labels.target_name }} are gated,
            although it runs fewer than it should.
          runbook: docs/runbook.md#batchautoscalerpodsstaygated

      - alert: BatchAutoscalerDrainStuck
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="DrainStuck"}[2m])
          )
        for: 30m
        labels:
          severity: info
        annotations:
          summary: A Job cannot shrink, as its pods do not exit.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} keeps more
            pods than it needs.
          runbook: docs/runbook.md#batchautoscalerdrainstuck

      - alert: BatchAutoscalerContested
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name) (
            max_over_time(batch_autoscaler_condition{reason="Contested"}[2m])
          )
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: Another writer keeps undoing resizes.
          description: >-
            Something else keeps setting the size of {{ $labels.target_kind }}
            {{ $labels.target_namespace }}/{{ $labels.target_name }}.
          runbook: docs/runbook.md#batchautoscalercontested

      - alert: BatchAutoscalerTargetNotScaled
        expr: |
          max by (cluster, namespace, job, target_namespace, policy, target_kind, target_name, reason) (
            max_over_time(batch_autoscaler_condition{reason=~"HPAConflict|InvalidAnnotation|NotElastic|BudgetUnavailable|TargetUnreadable|GoalUnsupported|InvalidTemplate"}[2m])
          )
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A target is left alone because of a mistake in its set-up.
          description: >-
            {{ $labels.target_kind }} {{ $labels.target_namespace }}/{{ $labels.target_name }} reports
            {{ $labels.reason }}.
          runbook: docs/runbook.md#batchautoscalertargetnotscaled
