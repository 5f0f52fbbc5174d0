# One process for each GPU. Set trainer.devices to use fewer.
defaults:
  - default
  - _self_

strategy: ddp
devices: auto
