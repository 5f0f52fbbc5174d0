# Two processes on the CPU, to try distributed training without GPUs.
defaults:
  - default
  - _self_

accelerator: cpu
strategy: ddp
devices: 2
