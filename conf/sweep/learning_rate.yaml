# @package _global_
# An Optuna search over a GAN's two learning rates, ranked by checkpoint.monitor. It needs the
# `sweep` extra. The sampler is seeded, so the same command repeats the trials and resumes each.
defaults:
  - override /hydra/sweeper: optuna

hydra:
  mode: MULTIRUN
  sweeper:
    direction: minimize # A metric for which higher is better is negated.
    n_trials: 20
    n_jobs: 1
    sampler:
      seed: 0
      n_startup_trials: 5
    params:
      model.generator_optimizer.lr: tag(log, interval(5e-5, 5e-3))
      model.discriminator_optimizer.lr: tag(log, interval(2e-5, 1e-3))
