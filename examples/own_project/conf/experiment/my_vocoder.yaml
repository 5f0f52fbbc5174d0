# @package _global_
defaults:
  - override /model: melgan

model:
  generator:
    _target_: my_project.vocoder.FrameGenerator
    activation: { _target_: torch.nn.GELU }
  discriminators:
    multiscale: null
    small: { _target_: my_project.vocoder.SmallDiscriminator }
  losses:
    level: { _target_: my_project.vocoder.level_loss, _partial_: true }
  loss_weights:
    level: 5.0
  scores: [mel_l1]

data:
  batch_size: 4
