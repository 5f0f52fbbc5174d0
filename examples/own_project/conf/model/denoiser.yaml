_target_: my_project.denoiser.Denoiser
network: { _target_: my_project.denoiser.Net, width: 16 }
optimizer: { _target_: torch.optim.AdamW, _partial_: true, lr: 3.0e-3 }
