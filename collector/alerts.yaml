# Each rule holds only while its run is going, so an ended run stops alerting at once, and a killed
# one when its series go stale. Every rule keeps the run's id, so runs of one name stay apart.
groups:
  - name: otel-tune
    rules:
      # The driver has already waited OTEL_TUNE_STALL_AFTER, and judged by the trial's own pace.
      - alert: TuneTrialStalled
        expr: |
          max by (ray_tune_experiment_name, ray_tune_run_id) (ray_tune_trial_stalled) > 0
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.ray_tune_experiment_name }} has stalled trials: {{ $value }}.'
          description: 'For their stacks, see the Stalls dashboard or run: otel-tune report {{ $labels.ray_tune_run_id }}'

      # A kill may end a stall before TuneTrialStalled has fired. One by hand is no news.
      - alert: TuneTrialEnded
        expr: |
          max by (ray_tune_experiment_name, ray_tune_run_id) (
            increase(ray_tune_actions_total{ray_tune_action_kind="kill"}[15m])
          ) > 0
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        labels:
          severity: warning
        annotations:
          summary: 'otel-tune has ended a hung trial of {{ $labels.ray_tune_experiment_name }}.'
          description: 'For why, see the Stalls dashboard or run: otel-tune report {{ $labels.ray_tune_run_id }}'

      - alert: TuneKillsDoNotHelp
        expr: |
          max by (ray_tune_experiment_name, ray_tune_run_id) (
            ray_tune_actions_total{ray_tune_action_kind="give_up"}
          ) > 0
          and on (ray_tune_run_id) ray_tune_trial_stalled > 0
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.ray_tune_experiment_name }} has stalled trials, and kills have failed to help.'
          description: 'For their stacks, see the Stalls dashboard or run: otel-tune report {{ $labels.ray_tune_run_id }}'

      # The finding looks at the whole run, so the busy share says whether it is still true.
      # The culprit is looked up, because as a label it would restart the wait when it changed.
      - alert: TuneDriverBacklog
        expr: |
          sum by (ray_tune_experiment_name, ray_tune_run_id) (
            rate(ray_tune_driver_busy_time_seconds_total[2m])
          ) > 0.1
          and on (ray_tune_run_id) ray_tune_findings{
            ray_tune_finding_kind="driver_backlog",
            ray_tune_finding_severity=~"warning|critical",
            ray_tune_finding_state="open"
          } > 0
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            The driver of {{ $labels.ray_tune_experiment_name }} holds its trials up, and is busy
            {{ $value | humanizePercentage }} of the time
            {{- range printf "topk(1, rate(ray_tune_driver_busy_time_seconds_total{ray_tune_run_id=%q}[2m]))" $labels.ray_tune_run_id | query -}}
            , most of all in {{ .Labels.ray_tune_driver_culprit }}
            {{- end }}.
          description: 'See the Driver backlog dashboard, or run: otel-tune report {{ $labels.ray_tune_run_id }}'

      # Trials that queue behind running ones are normal, however long they wait, unless a finding
      # says that they are not going to start.
      - alert: TuneTrialPendingLong
        expr: |
          max by (ray_tune_experiment_name, ray_tune_run_id) (
            ray_tune_trial_oldest_pending_age_seconds
          ) > 900
          and on (ray_tune_run_id) (
            ray_tune_trials{ray_tune_trial_status="RUNNING"} == 0
            or ray_tune_findings{
              ray_tune_finding_kind=~"unschedulable|scheduler_stuck",
              ray_tune_finding_state="open"
            } > 0
          )
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: 'A trial of {{ $labels.ray_tune_experiment_name }} has been pending for {{ $value | humanizeDuration }}.'
          description: 'For what it waits for, run: otel-tune report {{ $labels.ray_tune_run_id }}'

      # These cost time and stop nothing, so they wait until the run is long enough to be worth fixing.
      - alert: TuneTrialsWasteTime
        expr: |
          max by (ray_tune_experiment_name, ray_tune_run_id, ray_tune_finding_kind) (
            ray_tune_findings{
              ray_tune_finding_kind=~"slow_input|over_reserved|trial_slowing|lock_contention",
              ray_tune_finding_severity=~"warning|critical",
              ray_tune_finding_state="open"
            }
          ) > 0
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The trials of {{ $labels.ray_tune_experiment_name }} lose time to {{ $labels.ray_tune_finding_kind }}.'
          description: 'See the Inside steps dashboard, or for the fix run: otel-tune report {{ $labels.ray_tune_run_id }}'

      # The longer these go on, the more of the search is lost, so they wait less.
      - alert: TuneSearchWasted
        expr: |
          max by (ray_tune_experiment_name, ray_tune_run_id, ray_tune_finding_kind) (
            ray_tune_findings{
              ray_tune_finding_kind=~"trial_diverged|progress_lost|scheduler_ineffective|search_ended_early",
              ray_tune_finding_severity=~"warning|critical",
              ray_tune_finding_state="open"
            }
          ) > 0
          and on (ray_tune_run_id) ray_tune_experiment_running == 1
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'The search of {{ $labels.ray_tune_experiment_name }} loses to {{ $labels.ray_tune_finding_kind }}.'
          description: 'For the cause and the fix, run: otel-tune report {{ $labels.ray_tune_run_id }}'

      # A heartbeat that does not change covers a driver that is dead, frozen or cut off, and needs
      # no agreement between clocks. A dead driver sends no ending, so this one lapses by itself.
      - alert: TuneDriverSilent
        expr: |
          min by (ray_tune_experiment_name, ray_tune_run_id) (
            last_over_time(ray_tune_experiment_running[15m])
          ) == 1
          unless on (ray_tune_run_id) changes(ray_tune_experiment_heartbeat_seconds[1m]) > 0
          unless on () up{job="otel-tune"} == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'The driver of {{ $labels.ray_tune_experiment_name }} stopped reporting without ending its run.'
          description: 'To see whether it was killed, run: otel-tune report {{ $labels.ray_tune_run_id }}'

      - alert: TuneCollectorDown
        expr: up{job="otel-tune"} == 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: 'Prometheus cannot reach the Collector at {{ $labels.instance }}.'
          description: No other otel-tune alert can fire until it is back.
