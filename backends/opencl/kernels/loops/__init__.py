"""Kernels for compiled loops. A program is one kernel, in which control hands parallel steps to the work-items."""
