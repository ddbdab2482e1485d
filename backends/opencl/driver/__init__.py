"""What the OpenCL driver reports, and its queues and errors."""
