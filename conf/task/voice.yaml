# @package _global_
# What every text-to-mel recipe starts from.
defaults:
  - /task/speech@_global_
  - /update@model.update: default
  - _self_

model:
  task: voice

data:
  durations: null # a folder of TextGrids, or a trained Tacotron 2; null learns them

checkpoint:
  # Not val/loss: the duration and pitch predictors overfit long before the sound stops improving.
  monitor: val/mel
