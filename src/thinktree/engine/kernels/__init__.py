"""The CPU kernels of int8. numba compiles them for this machine on first use, and keeps the result."""
