# The GPU of an Apple silicon Mac.
defaults:
  - default
  - _self_

accelerator: mps
