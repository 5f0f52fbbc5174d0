kind: wandb
project: ${oc.env:WANDB_PROJECT,lt_tts}
entity: null
name: null # the run folder's name
group: null # in a sweep, the sweep's name
tags: []
log_model: null # true exports the best model as an artifact at the end
offline: false # it is offline anyway when nobody is logged in or the server is out of reach
