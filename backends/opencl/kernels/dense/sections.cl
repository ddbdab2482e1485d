// A block of HEIGHT x WIDTH elements in a work-group's registers. The WIDTH work-items of a section each
// have a column, and the sections take rows in turn. Only the first few of a work-item's rows meet the diagonal.
#define SECTIONS (GROUP_SIZE / WIDTH)
#define EACH (HEIGHT / SECTIONS)
#define ROW (e * SECTIONS + section)
#define EACH_ROW UNROLL for (int e = 0; e < EACH; e++)
#define IS_TOP (e * SECTIONS < WIDTH)
