# No dashboard. metrics.csv, train.log and samples/ are written with any logger.
kind: none
