# @package _global_
# `make demo` runs this. It trains a small Vocos against a spectrogram discriminator, for about two
# minutes on two cores. The generator learns from the STFT loss alone until the discriminator
# starts.
defaults:
  - override /model: refined_vocos

validate_at_start: true

model:
  generator:
    channels: 128
    hidden: 384
    layers: 3
    # The refinement rounds have no weights, and would hide how much the network has learned.
    rounds: 0
    training_rounds: 0
  discriminators:
    period: null
  discriminator_start_step: 1000
  generator_update:
    schedule: { default_length: 1450 }

data:
  validation_size: 4

trainer:
  max_steps: ${unless:${.max_epochs},1500}
  val_check_interval: ${unless:${.check_val_every_n_epoch},250}
