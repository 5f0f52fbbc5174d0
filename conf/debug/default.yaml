# @package _global_
# Trains ten steps on the CPU with anomaly detection, in a new folder and with no dashboard.
defaults:
  - override /logger: none

is_debug: true

trainer:
  accelerator: cpu
  devices: 1
  max_steps: ${unless:${.max_epochs},10}
  limit_val_batches: 2
  limit_test_batches: 2
  log_every_n_steps: ${unless:${.log_every_n_epochs},1}
  detect_anomaly: true
