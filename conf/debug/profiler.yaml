# @package _global_
# Twenty steps, with a table of where the time went in <run_dir>/profile.
defaults:
  - default
  - _self_

trainer:
  accelerator: auto
  max_steps: ${unless:${.max_epochs},20}
  profiler: simple
  detect_anomaly: false
