"""Experiments: configuration, the training loop, sweeps, logs, reports and the command line."""
