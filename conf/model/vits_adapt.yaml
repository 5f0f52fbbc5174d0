# @package _global_
# Adapts a published voice to the speaker's pitch, rhythm, intonation and formants, and trains a
# filter for their timbre. experiment=clone selects it. This method is lt_tts's own, and follows no
# paper. See docs/vits.md.
defaults:
  - /task/speech@_global_
  - /update@model.update: default
  - _self_

model:
  task: adaptation
  needs_base: true
  network: # Its sizes come from the base voice.
    _target_: lt_tts.models.vits.Vits
    posterior_layers: 0
    noise: 0.4 # This and duration_noise are the defaults at inference. null keeps the base voice's.
    duration_noise: null
  timbre: { cepstra: 20, width: 128, kernel: 5, limit: 1.2, dropout: 0.2 }
  loss_weights: { envelope: 1.0, variance: 0.5 }
  optimizer:
    _target_: torch.optim.AdamW
    lr: 2.0e-3
    weight_decay: 0.1
  update:
    schedule: { kind: polynomial, warmup_steps: 20, default_length: 980, final: 0.01 }
    train_only: timbre

data:
  batch_size: 16
  batch_frames: 1500

trainer:
  max_steps: ${unless:${.max_epochs},1000}
  val_check_interval: ${unless:${.check_val_every_n_epoch},500}

scores:
  names: [identity, intonation, pace]
