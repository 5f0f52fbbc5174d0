# @package _global_
# Trains a small recognizer, which is enough for commands and digits, within half an hour on two
# cores. On a slow machine it stops at the time limit, and running the same command again finishes
# it.
defaults:
  - override /model: rnnt

model:
  network:
    width: 192
    lower_layers: 1
    upper_layers: 2
    predictor_width: 96
    joint_width: 96
    predictor_dropout: 0.3
  optimizer: { lr: 3.0e-3, weight_decay: 0.1 }
  update:
    schedule: { warmup_steps: 200, default_length: 7800, final: 0.01 }

data:
  batch_size: 32
  batch_frames: 2000

trainer:
  max_steps: ${unless:${.max_epochs},8000}
  max_time: 27m
  val_check_interval: ${unless:${.check_val_every_n_epoch},500}
