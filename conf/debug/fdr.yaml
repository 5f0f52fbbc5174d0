# @package _global_
# One step, one validation batch and one test batch, in a temporary folder.
defaults:
  - default
  - _self_

trainer:
  fast_dev_run: true
