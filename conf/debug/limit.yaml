# @package _global_
# Trains three epochs of five batches each.
defaults:
  - default
  - _self_

trainer:
  max_epochs: 3
  limit_train_batches: 5
  check_val_every_n_epoch: 1
