// SECTIONS work-items keep a row in registers, and take its columns in turn. After each round of turns
// the finished columns are stored and the rest shift left, so that x[0] is in column `first + section`.
#define EACH_COLUMN UNROLL for (int e = 0; e < EACH; e++)
// One test for every few registers skips the finished columns, and lets several loads be under way together.
#define EACH_UNFINISHED(width) UNROLL for (int batch = 0; batch < EACH; batch += EACH / 4) if (first + batch * SECTIONS < (width)) \
                                 UNROLL for (int e = batch; e < batch + EACH / 4; e++)
