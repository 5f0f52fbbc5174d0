# @package _global_
# Fine-tunes all of a published voice against new discriminators. It needs a GPU.
defaults:
  - vits_medium
  - _self_

model:
  needs_base: true
  warm_start_steps: 2000
  generator_optimizer: { lr: 1.0e-4 }

data:
  batch_size: 16

trainer:
  max_steps: ${unless:${.max_epochs},12000}

scores:
  names: null
