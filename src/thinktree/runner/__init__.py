"""Runs plans: one job, or many in a pool or on Ray, with checkpoints and totals."""
