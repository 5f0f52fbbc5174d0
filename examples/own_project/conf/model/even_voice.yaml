task: my_project.voice.set_up
network: { _target_: my_project.voice.EvenVoice }
optimizer: { _target_: torch.optim.Adam, lr: 0.1 }
