# @package _global_
# What every text-to-speech recipe shares. Recipes include it themselves; see docs/voices.md.
defaults:
  - /update@model.update: default
  - _self_

model:
  task: voice

data:
  batch_size: 32 # with batch_frames, the most utterances in a batch
  batch_frames: null # the most mel frames in a batch, padding included
  max_seconds: 30 # longer utterances are left out
  durations: null # a folder of TextGrids, or a trained Tacotron 2; null learns them
  text:
    language: null # an espeak-ng code; null is en-us if the transcripts look like English
    phonemes: null # true needs the `phonemes` extra; null is as init_from's model, or false

samples:
  texts: [] # sentences to read at each validation: 'samples.texts=["Hello, you.","Goodbye."]'
  speaker: null # who reads them; null is the first by name

checkpoint:
  # Not val/loss: the duration and pitch predictors overfit long before the sound stops improving.
  monitor: val/mel
