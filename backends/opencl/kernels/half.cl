// float16 values are held as floats. This rounds to the nearest one, from any wider type in one step.
#define TO_HALF(x) ({ ushort bits; vstore_half_rte(x, 0, (private half *)&bits); vload_half(0, (private half *)&bits); })
