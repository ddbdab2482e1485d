// In double precision, a product is rounded before it is subtracted, as LAPACK's panels do. Rows that are
// proportional but for rounding then tend to cancel. Single precision stays fused: NumPy works it in double,
// and would not share the zero pivots that a long stack of regular matrices would meet by chance.
#if IS_DOUBLE
#pragma OPENCL FP_CONTRACT OFF
#endif
