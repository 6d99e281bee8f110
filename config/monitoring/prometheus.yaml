# Scrapes the deployment in config/deploy. The alerts and the dashboard expect the job's name.
global:
  scrape_interval: 30s
  evaluation_interval: 30s
rule_files:
  - alerts.yaml
scrape_configs:
  - job_name: tender
    dns_sd_configs:
      - names: [_ops._tcp.tender-ops.tender.svc.cluster.local]
