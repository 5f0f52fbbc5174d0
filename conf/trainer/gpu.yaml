# One GPU. It is an error if there is none.
defaults:
  - default
  - _self_

accelerator: gpu
