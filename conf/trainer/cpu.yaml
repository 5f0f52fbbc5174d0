# One process on the CPU, even if there is a GPU.
defaults:
  - default
  - _self_

accelerator: cpu
