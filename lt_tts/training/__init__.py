"""From a command line to a finished run. Only `lt_tts.train` and `lt_tts.build` are public.

A run passes through these modules in order:

1. `api` takes the arguments, and `compose` turns them into a config with Hydra and `recipes`.
2. `config` parses that into a typed `RunConfig`. With `--multirun`, `sweep` does so for each job.
3. `launch` starts one process for each device. Each begins in `rank`.
4. `plan` builds the data, the model, the `callbacks` and the `trainer`, and `resume` checks that
   they can continue any earlier run.
5. `job` trains and tests, and writes to the run's `folder` and its `dashboards`.
"""
