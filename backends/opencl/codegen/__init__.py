"""OpenCL C source for formulas."""
