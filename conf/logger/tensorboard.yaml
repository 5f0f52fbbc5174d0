# Writes event files to <run_dir>/tensorboard. It needs the `tensorboard` extra.
kind: tensorboard
