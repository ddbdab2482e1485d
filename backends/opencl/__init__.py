"""The OpenCL backend, and the only code that imports pyopencl."""
