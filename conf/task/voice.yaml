# @package _global_
# The settings that all text-to-mel recipes share.
defaults:
  - /task/speech@_global_
  - /update@model.update: default
  - _self_

model:
  task: voice

data:
  durations: null # A folder of TextGrids, or a trained Tacotron 2. With null, they are learned.

checkpoint:
  # val/loss is a poor guide, because the duration and pitch predictors overfit long before the
  # sound stops improving.
  monitor: val/mel
