"""Compares methods on a data set: whether search pays, and why it fails when it does."""

from thinktree.bench.experiment import bench, estimate, read_report
from thinktree.bench.report import Report

__all__ = ["Report", "bench", "estimate", "read_report"]
