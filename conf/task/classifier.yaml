# @package _global_
# What every classifier's recipe starts from; see docs/classifiers.md.
defaults:
  - /update@model.update: default
  - _self_

model:
  task: classifier
  loss: # of torch.nn, or a path
    _target_: torch.nn.CrossEntropyLoss
    label_smoothing: null
    weight: null
  metrics: # of torchmetrics: +model.metrics.f1={name:F1Score,average:macro}
    accuracy:
      _target_: torchmetrics.Accuracy
      average: micro
  score_every_n_steps: 50 # the metrics on that step's batches; null is never
  augment:
    frequency_masks: 1
    frequency_share: 0.15
    time_masks_per_second: 1.0
    time_mask_seconds: 0.15
    time_share: 0.15
    tempo: 0.1
    gain_db: 10

data:
  label: speaker # or text, which makes each distinct transcript a class
  crop_seconds: null # training hears a random part of a longer recording
  batch_size: 32 # with batch_frames, the most utterances in a batch
  batch_frames: null # the most mel frames in a batch, padding included
