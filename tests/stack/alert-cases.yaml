# Four samples are a minute. A case with no exp_alerts expects none.
rule_files: [../../collector/alerts.yaml]
evaluation_interval: 15s

tests:
  - name: a stall alerts for its own run alone, until that run ends
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x20 0x8
      - series: 'ray_tune_trial_stalled{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 2x28
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 1x28
      - series: 'ray_tune_trial_stalled{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 0x28
    alert_rule_test:
      - {eval_time: 1m, alertname: TuneTrialStalled}
      - eval_time: 3m
        alertname: TuneTrialStalled
        exp_alerts:
          - exp_labels: {severity: critical, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'cifar has stalled trials: 2.'
              description: 'For their stacks, see the Stalls dashboard or run: otel-tune report a'
      - {eval_time: 5m15s, alertname: TuneTrialStalled}

  - name: a killed run's stall stops alerting when its series go stale
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x20 stale
      - series: 'ray_tune_trial_stalled{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x20 stale
    alert_rule_test:
      - {eval_time: 5m15s, alertname: TuneTrialStalled}

  - name: a backlog names its culprit, and stops alerting once the driver is idle
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x60
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="driver_backlog", ray_tune_finding_severity="warning", ray_tune_finding_state="open"}'
        values: 1x60
      - series: 'ray_tune_driver_busy_time_seconds_total{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_driver_culprit="Upload.on_trial_result"}'
        values: 0+12x40 480x19
      - series: 'ray_tune_driver_busy_time_seconds_total{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_driver_culprit="experiment_snapshot"}'
        values: 0+1.5x40 60x19
    alert_rule_test:
      - {eval_time: 4m, alertname: TuneDriverBacklog}
      - eval_time: 8m
        alertname: TuneDriverBacklog
        exp_alerts:
          - exp_labels: {severity: warning, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'The driver of cifar holds its trials up, and is busy 90% of the time, most of all in Upload.on_trial_result.'
              description: 'See the Driver backlog dashboard, or run: otel-tune report a'
      - {eval_time: 13m, alertname: TuneDriverBacklog}

  - name: a busy driver does not alert on a note, on a standstill that is over, or after its run
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x60
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="driver_backlog", ray_tune_finding_severity="note", ray_tune_finding_state="open"}'
        values: 1x60
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="driver_backlog", ray_tune_finding_severity="warning", ray_tune_finding_state="past"}'
        values: 1x60
      - series: 'ray_tune_driver_busy_time_seconds_total{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_driver_culprit="experiment_snapshot"}'
        values: 0+12x60
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 1x31 0x28
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="b", ray_tune_finding_kind="driver_backlog", ray_tune_finding_severity="warning", ray_tune_finding_state="open"}'
        values: 1x60
      - series: 'ray_tune_driver_busy_time_seconds_total{ray_tune_experiment_name="cifar", ray_tune_run_id="b", ray_tune_driver_culprit="experiment_snapshot"}'
        values: 0+12x60
    alert_rule_test:
      - {eval_time: 8m, alertname: TuneDriverBacklog}

  - name: a long wait alerts when nothing runs, and not behind running trials
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x100 0x20
      - series: 'ray_tune_trial_oldest_pending_age_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 0+15x120
      - series: 'ray_tune_trials{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_trial_status="RUNNING"}'
        values: 0x120
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 1x120
      - series: 'ray_tune_trial_oldest_pending_age_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 0+15x120
      - series: 'ray_tune_trials{ray_tune_experiment_name="cifar", ray_tune_run_id="b", ray_tune_trial_status="RUNNING"}'
        values: 4x120
    alert_rule_test:
      - {eval_time: 19m, alertname: TuneTrialPendingLong}
      - eval_time: 21m
        alertname: TuneTrialPendingLong
        exp_alerts:
          - exp_labels: {severity: warning, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'A trial of cifar has been pending for 21m 0s.'
              description: 'For what it waits for, run: otel-tune report a'
      - {eval_time: 26m, alertname: TuneTrialPendingLong}

  - name: a trial that can never start alerts even while others run
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x120
      - series: 'ray_tune_trial_oldest_pending_age_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 0+15x120
      - series: 'ray_tune_trials{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_trial_status="RUNNING"}'
        values: 4x120
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="unschedulable", ray_tune_finding_severity="critical", ray_tune_finding_state="open"}'
        values: 1x120
    alert_rule_test:
      - eval_time: 21m
        alertname: TuneTrialPendingLong
        exp_alerts:
          - exp_labels: {severity: warning, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'A trial of cifar has been pending for 21m 0s.'
              description: 'For what it waits for, run: otel-tune report a'

  - name: a lasting warning about steps alerts until the run ends, and a note or a brief one never
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x80 0x8
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="slow_input", ray_tune_finding_severity="warning", ray_tune_finding_state="open"}'
        values: 1x88
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="over_reserved", ray_tune_finding_severity="note", ray_tune_finding_state="open"}'
        values: 1x88
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="lock_contention", ray_tune_finding_severity="warning", ray_tune_finding_state="open"}'
        values: 1x40 0x48
    alert_rule_test:
      - {eval_time: 14m, alertname: TuneTrialsWasteTime}
      - eval_time: 16m
        alertname: TuneTrialsWasteTime
        exp_alerts:
          - exp_labels: {severity: warning, ray_tune_experiment_name: cifar, ray_tune_run_id: a, ray_tune_finding_kind: slow_input}
            exp_annotations:
              summary: 'The trials of cifar lose time to slow_input.'
              description: 'See the Inside steps dashboard, or for the fix run: otel-tune report a'
      - {eval_time: 20m15s, alertname: TuneTrialsWasteTime}

  - name: a search that is wasted alerts until the run ends, and a note never
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x20 0x8
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="trial_diverged", ray_tune_finding_severity="warning", ray_tune_finding_state="open"}'
        values: 1x28
      - series: 'ray_tune_findings{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_finding_kind="progress_lost", ray_tune_finding_severity="note", ray_tune_finding_state="open"}'
        values: 1x28
    alert_rule_test:
      - {eval_time: 1m, alertname: TuneSearchWasted}
      - eval_time: 3m
        alertname: TuneSearchWasted
        exp_alerts:
          - exp_labels: {severity: warning, ray_tune_experiment_name: cifar, ray_tune_run_id: a, ray_tune_finding_kind: trial_diverged}
            exp_annotations:
              summary: 'The search of cifar loses to trial_diverged.'
              description: 'For the cause and the fix, run: otel-tune report a'
      - {eval_time: 6m, alertname: TuneSearchWasted}

  - name: a kill alerts for a while, one by hand never, and giving up while the stall lasts
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x160
      - series: 'ray_tune_actions_total{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_action_kind="kill_by_hand"}'
        values: 0x4 1x155
      - series: 'ray_tune_actions_total{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_action_kind="kill"}'
        values: 0x20 1x139
      - series: 'ray_tune_actions_total{ray_tune_experiment_name="cifar", ray_tune_run_id="a", ray_tune_action_kind="give_up"}'
        values: 0x40 1x119
      - series: 'ray_tune_trial_stalled{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x120 0x39
    alert_rule_test:
      - {eval_time: 4m, alertname: TuneTrialEnded}
      - eval_time: 6m
        alertname: TuneTrialEnded
        exp_alerts:
          - exp_labels: {severity: warning, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'otel-tune has ended a hung trial of cifar.'
              description: 'For why, see the Stalls dashboard or run: otel-tune report a'
      - {eval_time: 22m, alertname: TuneTrialEnded}
      - {eval_time: 9m, alertname: TuneKillsDoNotHelp}
      - eval_time: 11m
        alertname: TuneKillsDoNotHelp
        exp_alerts:
          - exp_labels: {severity: critical, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'cifar has stalled trials, and kills have failed to help.'
              description: 'For their stacks, see the Stalls dashboard or run: otel-tune report a'
      - {eval_time: 32m, alertname: TuneKillsDoNotHelp}

  - name: a killed driver alerts for a quarter of an hour, and a finished one never
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x20 stale
      - series: 'ray_tune_experiment_heartbeat_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 0+15x20 stale
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 1x19 0 stale
      - series: 'ray_tune_experiment_heartbeat_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="b"}'
        values: 0+15x20 stale
    alert_rule_test:
      - {eval_time: 5m, alertname: TuneDriverSilent}
      - eval_time: 8m
        alertname: TuneDriverSilent
        exp_alerts:
          - exp_labels: {severity: critical, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'The driver of cifar stopped reporting without ending its run.'
              description: 'To see whether it was killed, run: otel-tune report a'
      - {eval_time: 21m, alertname: TuneDriverSilent}

  - name: a driver that still exports but has frozen is silent
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x40
      - series: 'ray_tune_experiment_heartbeat_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 0+15x20 300x19
    alert_rule_test:
      - eval_time: 8m
        alertname: TuneDriverSilent
        exp_alerts:
          - exp_labels: {severity: critical, ray_tune_experiment_name: cifar, ray_tune_run_id: a}
            exp_annotations:
              summary: 'The driver of cifar stopped reporting without ending its run.'
              description: 'To see whether it was killed, run: otel-tune report a'

  - name: when the Collector is down, it alerts and the drivers do not
    interval: 15s
    input_series:
      - series: 'ray_tune_experiment_running{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 1x20 stale
      - series: 'ray_tune_experiment_heartbeat_seconds{ray_tune_experiment_name="cifar", ray_tune_run_id="a"}'
        values: 0+15x20 stale
      - series: 'up{job="otel-tune", instance="collector:8889"}'
        values: 1x20 0x20
    alert_rule_test:
      - {eval_time: 8m, alertname: TuneDriverSilent}
      - {eval_time: 6m, alertname: TuneCollectorDown}
      - eval_time: 8m
        alertname: TuneCollectorDown
        exp_alerts:
          - exp_labels: {severity: warning, job: otel-tune, instance: "collector:8889"}
            exp_annotations:
              summary: 'Prometheus cannot reach the Collector at collector:8889.'
              description: No other otel-tune alert can fire until it is back.
