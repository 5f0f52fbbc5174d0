# @package _global_
# Twenty epochs of the same three batches. The training losses should fall.
defaults:
  - default
  - _self_

trainer:
  accelerator: auto
  max_epochs: 20
  overfit_batches: 3
  detect_anomaly: false
