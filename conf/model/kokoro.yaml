# @package _global_
# Fine-tunes Kokoro on one speaker. experiment=clone_kokoro selects it, and adds the limits that end
# the run. This method is lt_tts's own, and follows no paper. See docs/cloning.md.
defaults:
  - /task/speech@_global_
  - /update@model.update: default
  - _self_

model:
  task: kokoro_cloning
  network: # Its other sizes come from the base voice.
    _target_: lt_tts.models.kokoro.Kokoro
    equalizer_width: 256
  crop_seconds: 4 # A step makes audio for at most this much of a recording.
  max_minutes: 60 # The rest of a larger corpus is not used.
  check_texts: true # Leave out the recordings that do not seem to say their texts.
  loss_weights:
    mel: 1.0
    contrast: 1.0
    covariance: 1.0
    high_band: 0.3
    duration: 0.3
    length: 0.5
    pitch: 2.0
    pitch_range: 1.0
    energy: 0.1
  optimizer:
    _target_: torch.optim.Adam
    lr: 1.5e-4
    betas: [0.8, 0.99]
  # Each part's learning rate, as a multiple of the optimizer's. 0 freezes the part.
  lr_factors:
    style: 100
    norms: 13
    decoder: 1
    text_encoder: 0.7
    prosody: 0.5
    equalizer: 3
    generator: 0
  # The rate stays constant, so that a run can end at any time. The average removes its noise.
  update:
    schedule: { warmup_steps: 10 }
    average_decay: 0.98
    average_warmup: true

data:
  batch_size: 1

trainer:
  val_check_interval: ${unless:${.check_val_every_n_epoch},100}
  log_every_n_steps: ${unless:${.log_every_n_epochs},10}

checkpoint:
  every_n_train_steps: ${unless:${.every_n_epochs},100}
  keep_last: 1 # A checkpoint takes over a gigabyte.

samples:
  count: 2

scores:
  names: [identity, intonation, pace]
  count: 5
