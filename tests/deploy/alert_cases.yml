rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a change fires temporarily, and a move to another worker does not fire
    interval: 1m
    input_series:
      - series: 'stream_bandit_episode{job="j", bandit="shop"}'
        values: 1x9 2x20
      - series: 'stream_bandit_episode{job="j", bandit="moved", instance="w0"}'
        values: 3x9 stale
      - series: 'stream_bandit_episode{job="j", bandit="moved", instance="w1"}'
        values: _x10 3x20
    alert_rule_test:
      - {alertname: StreamBanditChangeDetected, eval_time: 9m}
      - alertname: StreamBanditChangeDetected
        eval_time: 11m
        exp_alerts:
          - exp_labels: {job: j, bandit: shop, severity: info}
            exp_annotations:
              summary: "An arm of shop has changed."
              action: "Traffic is already adapting. See on the live page which arm moved, and tell its owner."
      - {alertname: StreamBanditChangeDetected, eval_time: 20m}

  - name: six changes in an hour are flapping, and five are not
    interval: 1m
    input_series:
      - series: 'stream_bandit_episode{job="j", bandit="shop"}'
        values: 1x9 2+1x5 7x90
      - series: 'stream_bandit_episode{job="j", bandit="stable"}'
        values: 1x9 2+1x4 6x90
      - series: 'stream_bandit_episode{job="j", bandit="moved-and-back", instance="w0"}'
        values: 1x9 stale _x9 5x80
      - series: 'stream_bandit_episode{job="j", bandit="moved-and-back", instance="w1"}'
        values: _x10 1+1x4 5x4 stale
    alert_rule_test:
      - alertname: StreamBanditFlapping
        eval_time: 60m
        exp_alerts:
          - exp_labels: {job: j, bandit: shop, severity: warning}
            exp_annotations:
              summary: "shop has changed six times or more in an hour."
              action: "Look for an unstable arm or for mixed audiences. Split the bandit, or lower false_alarm_risk."
      - {alertname: StreamBanditFlapping, eval_time: 100m}

  - name: regret fires only above both its past average and the minimum fraction of reward
    interval: 1m
    input_series:
      - series: 'stream_bandit_estimated_regret{job="j", bandit="shop"}'
        values: 0+1x119 219+100x60
      - series: 'stream_bandit_rewards_total{job="j", bandit="shop"}'
        values: 0+1000x180
      - series: 'stream_bandit_reward_earned{job="j", bandit="shop"}'
        values: 0+900x180
      - series: 'stream_bandit_estimated_regret{job="j", bandit="steady"}'
        values: 0+100x180
      - series: 'stream_bandit_rewards_total{job="j", bandit="steady"}'
        values: 0+1000x180
      - series: 'stream_bandit_reward_earned{job="j", bandit="steady"}'
        values: 0+900x180
      - series: 'stream_bandit_estimated_regret{job="j", bandit="low-regret"}'
        values: 0+1x119 124+5x60
      - series: 'stream_bandit_rewards_total{job="j", bandit="low-regret"}'
        values: 0+1000x180
      - series: 'stream_bandit_reward_earned{job="j", bandit="low-regret"}'
        values: 0+900x180
    alert_rule_test:
      - {alertname: StreamBanditRegretRising, eval_time: 119m}
      - alertname: StreamBanditRegretRising
        eval_time: 140m
        exp_alerts:
          - exp_labels: {job: j, bandit: shop, severity: warning}
            exp_annotations:
              summary: "The estimated regret of shop grows over three times as fast as usual."
              action: "Check that clients follow the choices, and that requests still offer the best arm."

  - name: missing rewards fire for an arm in use, and not for a trailing arm
    interval: 1m
    input_series:
      - series: 'stream_bandit_last_reward_timestamp_seconds{job="j", bandit="shop", arm="silent"}'
        values: 0x40
      - series: 'stream_bandit_choices_total{job="j", bandit="shop", arm="silent"}'
        values: 0+50x40
      - series: 'stream_bandit_rewards_total{job="j", bandit="shop", arm="silent"}'
        values: 500x40
      - series: 'stream_bandit_last_reward_timestamp_seconds{job="j", bandit="shop", arm="alive"}'
        values: 0+60x40
      - series: 'stream_bandit_choices_total{job="j", bandit="shop", arm="alive"}'
        values: 0+50x40
      - series: 'stream_bandit_rewards_total{job="j", bandit="shop", arm="alive"}'
        values: 0+50x40
      - series: 'stream_bandit_last_reward_timestamp_seconds{job="j", bandit="shop", arm="ruled-out"}'
        values: 60x40
      - series: 'stream_bandit_choices_total{job="j", bandit="shop", arm="ruled-out"}'
        values: 500x40
      - series: 'stream_bandit_rewards_total{job="j", bandit="shop", arm="ruled-out"}'
        values: 0 500x39
      - series: 'stream_bandit_last_reward_timestamp_seconds{job="j", bandit="monitor-only", arm="silent"}'
        values: 60x40
      - series: 'stream_bandit_choices_total{job="j", bandit="monitor-only", arm="silent"}'
        values: 0x40
      - series: 'stream_bandit_rewards_total{job="j", bandit="monitor-only", arm="silent"}'
        values: 0 500x39
    alert_rule_test:
      - {alertname: StreamBanditArmRewardsStopped, eval_time: 14m}
      - alertname: StreamBanditArmRewardsStopped
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, bandit: shop, arm: silent, severity: warning}
            exp_annotations:
              summary: "Arm silent of shop has had no reward for 15 minutes."
              action: "Check the arm and whatever reports its rewards, then look for them in the rejected topic."
          - exp_labels: {job: j, bandit: monitor-only, arm: silent, severity: warning}
            exp_annotations:
              summary: "Arm silent of monitor-only has had no reward for 15 minutes."
              action: "Check the arm and whatever reports its rewards, then look for them in the rejected topic."

  - name: lag fires only when it is sustained
    interval: 1m
    input_series:
      - series: 'stream_bandit_consumer_lag{job="j", topic="t", partition="0"}'
        values: 50000x2 0x6 6000x10
      - series: 'stream_bandit_consumer_lag{job="j", topic="t", partition="1"}'
        values: 0x9 6000x10
    alert_rule_test:
      - {alertname: StreamBanditLagging, eval_time: 6m}
      - alertname: StreamBanditLagging
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: j, topic: t, severity: warning}
            exp_annotations:
              summary: "Over 10,000 records of t are unread, so choices come late."
              action: "If commits are slow, check the brokers. Otherwise add workers, up to one for each partition."

  - name: a low rejection rate does not fire
    interval: 1m
    input_series:
      - series: 'stream_bandit_rewards_total{job="j", bandit="shop"}'
        values: 0+1000x40
      - series: 'stream_bandit_rejected_events_total{job="j", reason="late"}'
        values: 0+5x40
      - series: 'stream_bandit_rejected_events_total{job="j", reason="malformed"}'
        values: 0x19 0+100x20
    alert_rule_test:
      - {alertname: StreamBanditRejections, eval_time: 19m}
      - alertname: StreamBanditRejections
        eval_time: 35m
        exp_alerts:
          - exp_labels: {job: j, reason: malformed, severity: warning}
            exp_annotations:
              summary: "Over one event per 100 rewards is rejected as malformed."
              action: "Read the rejected topic: each record gives the cause, the position and the payload."

  - name: rejections alert when no event was ever accepted
    interval: 1m
    input_series:
      - series: 'stream_bandit_ready{job="j"}'
        values: 1x20
      - series: 'stream_bandit_rejected_events_total{job="j", reason="missing-field"}'
        values: 0+5x20
      - series: 'stream_bandit_rejected_events_total{job="j", reason="late"}'
        values: 0x20
    alert_rule_test:
      - alertname: StreamBanditRejections
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: j, reason: missing-field, severity: warning}
            exp_annotations:
              summary: "Over one event per 100 rewards is rejected as missing-field."
              action: "Read the rejected topic: each record gives the cause, the position and the payload."

  - name: a restore of a few minutes does not fire
    interval: 1m
    input_series:
      - series: 'stream_bandit_ready{job="j", instance="w0"}'
        values: 0x4 1x5 0x20
    alert_rule_test:
      - {alertname: StreamBanditNotReady, eval_time: 10m}
      - alertname: StreamBanditNotReady
        eval_time: 25m
        exp_alerts:
          - exp_labels: {job: j, instance: w0, severity: critical}
            exp_annotations:
              summary: "Worker w0 is running but reads no input."
              action: "Read its log. It cannot reach Kafka, cannot join its group, or is still restoring state."

  - name: a lost worker or an empty job fires, and one failed scrape does not
    interval: 1m
    input_series:
      - series: 'up{job="stream-bandit", instance="w0"}'
        values: 1 0 1x3 0x5 stale
    alert_rule_test:
      - {alertname: StreamBanditDown, eval_time: 3m}
      - alertname: StreamBanditDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: stream-bandit, instance: w0, severity: critical}
            exp_annotations:
              summary: "Prometheus cannot reach w0."
              action: "Read the worker's last log lines and restart it. It resumes from its last commit."
      - alertname: StreamBanditDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: stream-bandit, severity: critical}
            exp_annotations:
              summary: "Prometheus cannot reach any worker."
              action: "Read the worker's last log lines and restart it. It resumes from its last commit."
