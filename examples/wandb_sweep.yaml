# From the project's root: `wandb sweep examples/wandb_sweep.yaml`, then the `wandb agent` command
# that it prints. Each trial gets a run folder of its own.
program: train.py
method: bayes
metric: { name: val/mel_l1_best, goal: minimize }
parameters:
  model.generator_optimizer.lr: { distribution: log_uniform_values, min: 5.0e-5, max: 5.0e-3 }
  model.discriminator_optimizer.lr: { distribution: log_uniform_values, min: 2.0e-5, max: 1.0e-3 }
command: ["${env}", "${interpreter}", "${program}", "experiment=demo", "${args_no_hyphens}"]
