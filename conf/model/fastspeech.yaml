# @package _global_
# FastSpeech (Ren and others, 2019) with the paper's layer sizes, which come to 51 M parameters, and
# the paper's 80,000 steps. It needs a GPU. It predicts durations, but neither pitch nor energy.
#
# Departures from the paper: it learns from the recordings and not from a teacher's mels. Durations
# are learned too, unless data.durations gives them. The blocks are pre-norm, and the learning rate
# decays linearly.
defaults:
  - /task/voice@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.fastspeech.FastSpeech
    width: 384
    hidden: 1536
    heads: 2
    kernels: [3, 3]
    encoder_layers: 6
    decoder_layers: 6
    dropout: 0.1
    predictor_dropout: 0.1
  loss_weights: { mel: 1.0, duration: 0.1, aligner: 0.1 }
  optimizer:
    _target_: torch.optim.AdamW
    lr: 5.0e-4
    betas: [0.9, 0.98]
    weight_decay: 0.01
  update:
    schedule: { kind: polynomial, warmup_steps: 1000, default_length: 79000, final: 0.02 }
    clip_norm: 1.0
    no_weight_decay: [aligner, "*.bias", "*norm*"]

data:
  batch_size: 32

trainer:
  max_steps: ${unless:${.max_epochs},80000}
