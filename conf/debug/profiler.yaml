# @package _global_
# Trains twenty steps, and writes a table of where the time went to <run_dir>/profile.
defaults:
  - default
  - _self_

trainer:
  accelerator: auto
  max_steps: ${unless:${.max_epochs},20}
  profiler: simple
  detect_anomaly: false
