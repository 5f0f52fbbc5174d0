"""The task for any module and any datasets, each named by its `_target_`."""
