# @package _global_
# A fast dev run: one step, one validation batch and one test batch, in a temporary folder.
defaults:
  - default
  - _self_

trainer:
  fast_dev_run: true
