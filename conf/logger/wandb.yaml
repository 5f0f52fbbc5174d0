# Add any other argument of Lightning's WandbLogger with +logger.<name>=.
kind: wandb
project: ${oc.env:WANDB_PROJECT,lt_tts}
entity: null
name: null # the run folder's name
group: null # in a sweep, the sweep's name
tags: []
notes: null
job_type: null
log_model: null # true exports the best model as an artifact at the end; all adds each best checkpoint
offline: false # it is offline anyway when nobody is logged in or the server is out of reach
