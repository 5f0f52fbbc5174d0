# @package _global_
# What `make demo` runs: the CPU vocoder for a minute or two, on its spectral losses alone.
defaults:
  - override /model: refined_vocos

model:
  generator:
    rounds: 64 # slower, and nearer to the mels
  discriminator_start_step: 1000
  generator_update:
    schedule: { length: 950 }

trainer:
  max_steps: ${unless:${.max_epochs},1000}
  max_time: 100s
  val_check_interval: ${unless:${.check_val_every_n_epoch},250}
