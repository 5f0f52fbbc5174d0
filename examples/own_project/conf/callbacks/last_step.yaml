last_step: { _target_: my_project.denoiser.WriteLastStep }
