"""From a config to a finished run. Internal, but for `lt_tts.train`."""
