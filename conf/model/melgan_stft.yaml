# @package _global_
# MelGAN's networks with a multi-resolution STFT loss. The generator learns from that loss alone
# until the discriminator starts, so it produces speech much sooner than model=melgan.
#
# The loss weights are those of TensorFlowTTS's recipe of this name. That recipe averages over the 3
# scales and 18 feature maps where lt_tts sums, which gives 4/3, 40/18 and 1/3.
defaults:
  - melgan
  - _self_

model:
  losses:
    stft:
      resolutions: [[1024, 120, 600], [2048, 240, 1200], [512, 50, 240]] # FFT, hop, window
      quietest_rms: 0.003
  adversarial: least_squares
  loss_weights:
    spectral_convergence: 0.5
    log_magnitude: 0.5
    adversarial: 1.333
    feature_matching: 2.222
    discriminator_real: 0.333
    discriminator_fake: 0.333
  discriminator_start_step: 100000
  generator_optimizer: { lr: 5.0e-4, betas: [0.9, 0.999] }
  discriminator_optimizer: { lr: 1.0e-4, betas: [0.9, 0.999] }
  generator_update:
    schedule:
      kind: piecewise
      milestones: ["${model.discriminator_start_step}"]
      gamma: 0.2
