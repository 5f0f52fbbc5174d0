# @package _global_
# Trains twenty epochs on the same three batches. The training losses should fall.
defaults:
  - default
  - _self_

trainer:
  accelerator: auto
  max_epochs: 20
  overfit_batches: 3
  detect_anomaly: false
