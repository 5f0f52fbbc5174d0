# @package _global_
# A small x-vector network (Snyder and others, 2018) that identifies which of a corpus's speakers is
# talking. With a handful of speakers, it trains in a minute or two on a CPU.
defaults:
  - /task/classifier@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.x_vector.XVector
    width: 128
    kernel: 3
    dilations: [1, 2, 3, 4]
    pooled_width: 256
    dropout: 0.1
  optimizer:
    _target_: torch.optim.AdamW
    lr: 2.0e-3
    weight_decay: 0.05
    fused: true
  update:
    schedule: { kind: cosine, warmup_steps: 100, default_length: 1900, final: 0.01 }
    clip_norm: 1.0
    no_weight_decay: ["*.bias", "norms"]

data:
  crop_seconds: 3

trainer:
  max_steps: ${unless:${.max_epochs},2000}
  val_check_interval: ${unless:${.check_val_every_n_epoch},250}
