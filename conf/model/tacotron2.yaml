# @package _global_
# Tacotron 2 (Shen and others, 2018) has 28 M parameters, and trains for about 100,000 steps on a
# GPU.
#
# Departures from the paper: it predicts two frames at each step, and has two attention losses and a
# residual connection around the encoder, all of which help it to align. The mel losses are L1.
# Dropout replaces zoneout. Layer norms with ReLUs replace batch norms, so that a loss depends
# neither on padding nor on how a batch is split.
defaults:
  - /task/voice@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.tacotron2.Tacotron2
    width: 512
    encoder_layers: 3
    prenet_width: 256
    decoder_width: 1024
    attention_width: 128
    location_filters: 32
    location_kernel: 31
    postnet_width: 512
    postnet_layers: 5
    reduction: 2 # The number of frames predicted at each step.
    dropout: 0.5
    prenet_dropout: 0.5
    decoder_dropout: 0.1
    guide_width: 0.2 # How far attention may stray from the diagonal, as a share of the text.
    max_seconds_per_symbol: 0.2 # Decoding is cut off at this length, plus one second.
  align_by_step: 5000 # From this step on, a validation with poor attention logs a warning.
  loss_weights:
    mel: 1.0
    decoder_mel: 1.0
    stop: 1.0
    # Pulls attention toward the diagonal. At 1.0, attention may follow that instead of the speech.
    guided_attention: 0.1
    aligned_attention: 0.1 # Pulls attention toward the aligner's path.
    aligner: 0.1
  optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-3
    betas: [0.9, 0.999]
    eps: 1.0e-6
    weight_decay: 1.0e-6
  update:
    schedule: { kind: cosine, warmup_steps: 200, default_length: 99800, final: 0.01 }
    clip_norm: 1.0

data:
  batch_size: 32

trainer:
  max_steps: ${unless:${.max_epochs},100000}
