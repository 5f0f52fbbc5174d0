# @package _global_
# Tacotron 2 (Shen and others, 2018): 28 M parameters, and about 100,000 steps on a GPU.
#
# Departures: two frames a step, two losses on the attention and a shortcut round the encoder, which
# all help it align; L1 losses; dropout for zoneout; and layer norms with ReLUs for batch norms, so
# that neither padding nor the division of a batch changes a loss.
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
    reduction: 2 # frames made at each step
    dropout: 0.5
    prenet_dropout: 0.5
    decoder_dropout: 0.1
    guide_width: 0.2 # how far attention may stray from the diagonal, as a share of the text
    max_seconds_per_symbol: 0.2 # decoding is cut off at this, plus a second
  align_by_step: 5000 # from here on, a validation with poor attention gives a warning
  loss_weights:
    mel: 1.0
    decoder_mel: 1.0
    stop: 1.0
    guided_attention: 0.1 # towards the diagonal; at 1.0 it can follow that instead of the speech
    aligned_attention: 0.1 # towards the aligner's path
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
