"""The files that hold a model: checkpoints, run folders, exports and other projects' formats."""
