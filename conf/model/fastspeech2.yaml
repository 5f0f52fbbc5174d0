# @package _global_
# FastSpeech 2 (Ren and others, 2020) has 27 M parameters, and trains for 160,000 steps on a GPU.
#
# Departures from the paper: durations are learned, unless data.durations gives them. Pitch and
# energy are one continuous value for each symbol, from five-layer predictors, where the paper has
# quantized values for each frame and a wavelet transform. The blocks are pre-norm, and the learning
# rate decays linearly.
defaults:
  - /task/voice@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.fastspeech.FastSpeech
    width: 256
    hidden: 1024
    heads: 2
    kernels: [9, 1]
    encoder_layers: 4
    decoder_layers: 4
    dropout: 0.1
    predictor_dropout: 0.5
    prosody_layers: 5
    prosody_kernel: 5
  loss_weights: { mel: 1.0, duration: 0.1, pitch: 0.1, energy: 0.1, aligner: 0.1 }
  optimizer:
    _target_: torch.optim.AdamW
    lr: 6.0e-4
    betas: [0.9, 0.98]
    weight_decay: 0.01
  update:
    schedule: { kind: polynomial, warmup_steps: 1000, default_length: 159000, final: 0.02 }
    clip_norm: 1.0
    no_weight_decay: [aligner, "*.bias", "*norm*"]

data:
  batch_size: 48

trainer:
  max_steps: ${unless:${.max_epochs},160000}
