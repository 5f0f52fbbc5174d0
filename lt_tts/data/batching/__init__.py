"""This package only forwards to the new modules."""  # MOVED
