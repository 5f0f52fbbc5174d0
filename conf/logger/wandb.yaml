# Logs to Weights & Biases. Add any other argument of Lightning's WandbLogger with +logger.<name>=.
kind: wandb
project: ${oc.env:WANDB_PROJECT,lt_tts}
entity: null
name: null # null is the name of the run's folder.
group: null # In a sweep, null is the sweep's name.
tags: []
notes: null
job_type: null
# true uploads an export of the best model at the end. all also uploads each best checkpoint.
log_model: null
offline: false # wandb is also offline if nobody is logged in, or the server cannot be reached.
