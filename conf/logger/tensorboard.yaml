kind: tensorboard
