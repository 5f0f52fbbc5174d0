train: { _target_: my_project.vocoder.Hums, count: 12 }
validation: { _target_: my_project.vocoder.Hums, count: 2, lowest_hertz: 135 }
