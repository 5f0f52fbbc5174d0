train: { _target_: my_project.denoiser.Pairs, count: 64 }
validation: { _target_: my_project.denoiser.Pairs, count: 8 }
batch_size: 4
