# @package _global_
# The settings that all recognizer recipes share. See docs/recognizers.md.
defaults:
  - /update@model.update: default
  - _self_

model:
  task: recognizer
  beam: 1 # The beam width for the error rates and the samples. 1 is greedy decoding.
  score_every_n_steps: 100 # How often to log train/wer and train/cer. null is never.
  augment:
    frequency_masks: 2
    frequency_share: 0.15 # The maximum share of the bins in each mask.
    time_masks_per_second: 1.0
    time_mask_seconds: 0.15
    time_share: 0.15 # The maximum share of the utterance in each mask.
    tempo: 0.15
    gain_db: 10

data:
  batch_size: 64 # With batch_frames, this is the maximum number of utterances in a batch.
  batch_frames: null # The maximum number of mel frames in a batch, including padding.
  max_seconds: 30 # Longer utterances are left out.
  text:
    # In English, numbers are written as words. A list, as in [en-us,de], has one for each corpus.
    # null is each utterance's `language` or `locale` column, or en-us if the text looks English.
    language: null

samples:
  count: 8

checkpoint:
  monitor: val/wer # Or val/cer, or val/loss.
