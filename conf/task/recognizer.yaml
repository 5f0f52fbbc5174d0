# @package _global_
# What every recogniser's recipe starts from; see docs/recognizers.md.
defaults:
  - /update@model.update: default
  - _self_

model:
  task: recognizer
  beam: 1 # for the error rates and samples; 1 is greedy
  score_every_n_steps: 100 # train/wer and train/cer, on that step's batches; null is never
  augment:
    frequency_masks: 2
    frequency_share: 0.15 # of the bins, at most, in each mask
    time_masks_per_second: 1.0
    time_mask_seconds: 0.15
    time_share: 0.15 # of the utterance, at most, in each mask
    tempo: 0.15
    gain_db: 10

data:
  batch_size: 64 # with batch_frames, the most utterances in a batch
  batch_frames: null # the most mel frames in a batch, padding included
  max_seconds: 30 # longer utterances are left out
  text:
    language: null # English has its numbers spelled out; null is en-us if it looks like English

samples:
  count: 8

checkpoint:
  monitor: val/wer # or val/cer, val/loss
