// A generated kernel as a function that does the work of one group. See merged.cl.
#define ENTRY(name) INLINE void run_group(PARAMETERS, const Sizes s, const uint GROUP_NUMBER, local uint4 *room)
#define LOCAL_ARRAY(type, name) local type *name = (local type *)room
