// What the steps of an emulated product share: see ozaki.py. Plane i holds residues modulo MODULUS[i], and the last
// plane holds magnitudes. A line has the exponent of its scale, or one of these:
#define ALL_ZERO INT_MAX
#define OUT_OF_RANGE INT_MIN  // it is not finite, or its products could overflow or underflow

constant uint MODULUS[MODULI] = {LISTED_MODULI};
