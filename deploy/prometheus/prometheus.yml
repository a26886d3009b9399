global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: lpath-stream
    dns_sd_configs: # finds each replica
      - {names: [worker], type: A, port: 9464}
