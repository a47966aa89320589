# Rules sum over `instance`, because a rebalance moves a bandit from one worker to another.
groups:
  - name: stream-bandit.bandits
    rules:
      - record: job_bandit:stream_bandit_rewards:increase15m
        expr: sum by (job, bandit) (increase(stream_bandit_rewards_total{bandit!="other"}[15m]))

      - record: job_bandit:stream_bandit_estimated_regret_per_reward:ratio15m
        expr: |
          clamp_min(sum by (job, bandit) (delta(stream_bandit_estimated_regret[15m])), 0)
          / (job_bandit:stream_bandit_rewards:increase15m >= 100)

      # Unlike changes_total, the episode is exact even after a rebalance or time spent in `other`.
      - alert: StreamBanditChangeDetected
        expr: |
          max by (job, bandit) (stream_bandit_episode)
            - min by (job, bandit) (min_over_time(stream_bandit_episode[5m])) > 0
        labels: {severity: info}
        annotations:
          summary: "An arm of {{ $labels.bandit }} has changed."
          action: "Traffic is already adapting. See on the live page which arm moved, and tell its owner."

      - alert: StreamBanditFlapping
        expr: |
          max by (job, bandit) (stream_bandit_episode)
            - min by (job, bandit) (min_over_time(stream_bandit_episode[1h])) >= 6
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bandit }} has changed six times or more in an hour."
          action: "Look for an unstable arm or for mixed audiences. Split the bandit, or lower false_alarm_risk."

      # Both thresholds are relative, so the rule fits any unit of reward.
      - alert: StreamBanditRegretRising
        expr: |
          job_bandit:stream_bandit_estimated_regret_per_reward:ratio15m
            > 3 * avg_over_time(job_bandit:stream_bandit_estimated_regret_per_reward:ratio15m[6h] offset 30m)
          and
          job_bandit:stream_bandit_estimated_regret_per_reward:ratio15m
            > 0.02 * abs(sum by (job, bandit) (delta(stream_bandit_reward_earned[15m])))
              / job_bandit:stream_bandit_rewards:increase15m
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The estimated regret of {{ $labels.bandit }} grows over three times as fast as usual."
          action: "Check that clients follow the choices, and that requests still offer the best arm."

      # A trailing arm is rarely chosen, so it is expected to have no rewards. The rule therefore
      # requires 100 choices of the arm in 15 minutes. If the bandit makes no choices (monitoring
      # only, or no input), it requires 100 rewards in the last hour instead.
      - alert: StreamBanditArmRewardsStopped
        expr: |
          time() - max by (job, bandit, arm) (stream_bandit_last_reward_timestamp_seconds) > 900
          and (
            sum by (job, bandit, arm) (increase(stream_bandit_choices_total[15m])) >= 100
            or (
              sum by (job, bandit, arm) (increase(stream_bandit_rewards_total[1h])) >= 100
              unless on (job, bandit)
              sum by (job, bandit) (increase(stream_bandit_choices_total[15m])) > 0
            )
          )
        labels: {severity: warning}
        annotations:
          summary: "Arm {{ $labels.arm }} of {{ $labels.bandit }} has had no reward for 15 minutes."
          action: "Check the arm and whatever reports its rewards, then look for them in the rejected topic."

  - name: stream-bandit.service
    rules:
      - alert: StreamBanditLagging
        expr: sum by (job, topic) (stream_bandit_consumer_lag) > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Over 10,000 records of {{ $labels.topic }} are unread, so choices come late."
          action: "If commits are slow, check the brokers. Otherwise add workers, up to one for each partition."

      - alert: StreamBanditRejections
        expr: |
          sum by (job, reason) (rate(stream_bandit_rejected_events_total[5m]))
            > on (job) group_left 0.01 * (
              sum by (job) (rate(stream_bandit_rewards_total[5m]))
              or 0 * sum by (job) (stream_bandit_ready)
            )
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over one event per 100 rewards is rejected as {{ $labels.reason }}."
          action: "Read the rejected topic: each record gives the cause, the position and the payload."

      - alert: StreamBanditNotReady
        expr: stream_bandit_ready == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Worker {{ $labels.instance }} is running but reads no input."
          action: "Read its log. It cannot reach Kafka, cannot join its group, or is still restoring state."

      - alert: StreamBanditDown
        expr: up{job="stream-bandit"} == 0 or absent(up{job="stream-bandit"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot reach {{ or $labels.instance \"any worker\" }}."
          action: "Read the worker's last log lines and restart it. It resumes from its last commit."
