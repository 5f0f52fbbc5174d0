# @package _global_
# VITS (Kim, Kong and Son, 2021) at the paper's size. The paper trains for 800,000 steps of 256
# utterances. With init_from, the sizes, the sample rate and the symbols come from that voice. See
# docs/vits.md.
#
# Departures from the paper: both networks learn from one pass of the discriminators, as in Piper.
# The learning rate decays every 50 steps, which is the paper's epoch on LJSpeech.
defaults:
  - /task/speech@_global_
  - /update@model.generator_update: default
  - /update@model.discriminator_update: default
  - _self_

model:
  task: vits
  sample_rate: null # null is the corpus's rate. data.mel or init_from overrides this.
  needs_base: false # true chooses a published voice to start from if init_from is not set.
  # For this many steps, only new parts are trained. null is 2000 if the voice in init_from has no
  # posterior encoder.
  warm_start_steps: null
  generator:
    _target_: lt_tts.models.vits.Vits
    width: 192
    hidden: 768
    heads: 2
    encoder_layers: 6
    couplings: 4
    coupling_layers: 4
    posterior_layers: 16
    speaker_width: 256 # This applies only if the corpus has several speakers.
    channels: 512
    upsample_factors: [8, 8, 2, 2]
    kernels: [3, 7, 11]
    dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
    two_layer_blocks: true
    dropout: 0.1
    # This and duration_noise are the defaults at inference. null takes them from init_from, or else
    # uses 0.667 and 0.8.
    noise: null
    duration_noise: null
  discriminators:
    scale:
      _target_: lt_tts.models.vits.VitsScaleDiscriminator
      weight: 1.0
      channels: [16, 64, 256, 1024, 1024]
    period:
      _target_: lt_tts.nn.discriminators.MultiPeriodDiscriminator
      weight: 1.0
      periods: [2, 3, 5, 7, 11]
      channels: [32, 128, 512, 1024, 1024]
  loss_weights: { mel: 45.0, kl: 1.0, duration: 1.0, adversarial: 1.0, feature_matching: 2.0 }
  update_order: simultaneous
  generator_optimizer:
    _target_: torch.optim.AdamW
    lr: 2.0e-4
    betas: [0.8, 0.99]
    eps: 1.0e-9
    weight_decay: 0.01
  discriminator_optimizer:
    _target_: torch.optim.AdamW
    lr: 2.0e-4
    betas: [0.8, 0.99]
    eps: 1.0e-9
    weight_decay: 0.01
  generator_update:
    schedule: &decay { kind: exponential, gamma: 0.999875, every: 50 }
  discriminator_update:
    schedule: *decay

data:
  batch_size: 32
  segment_length: 8192

trainer:
  max_steps: ${unless:${.max_epochs},800000}

checkpoint:
  # With val/quality, val/likeness or val/wer, the run folder stands for its best checkpoint and not
  # its newest.
  monitor: val/mel
