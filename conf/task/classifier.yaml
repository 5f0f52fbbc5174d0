# @package _global_
# The settings that all classifier recipes share. See docs/classifiers.md.
defaults:
  - /update@model.update: default
  - _self_

model:
  task: classifier
  loss: # A class that takes logits and labels.
    _target_: torch.nn.CrossEntropyLoss
    label_smoothing: null
    weight: null
  metrics: # Add one with '+model.metrics.f1={_target_:torchmetrics.F1Score,average:macro}'.
    accuracy:
      _target_: torchmetrics.Accuracy
      average: micro
  score_every_n_steps: 50 # How often to log the metrics of training batches. null is never.
  augment:
    frequency_masks: 1
    frequency_share: 0.15
    time_masks_per_second: 1.0
    time_mask_seconds: 0.15
    time_share: 0.15
    tempo: 0.1
    gain_db: 10

data:
  label: speaker # speaker, or text to make each distinct transcript a class.
  crop_seconds: null # Training uses a random part of this length from a longer recording.
  batch_size: 32 # With batch_frames, this is the maximum number of utterances in a batch.
  batch_frames: null # The maximum number of mel frames in a batch, including padding.
