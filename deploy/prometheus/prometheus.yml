global:
  scrape_interval: 5s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # StreamBanditDown matches this job name. List every worker: each exports only its bandits.
  - job_name: stream-bandit
    static_configs:
      - targets: ["stream-bandit:9464"]
