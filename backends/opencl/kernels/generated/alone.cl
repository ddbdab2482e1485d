// A generated kernel that is launched by itself.
#define ENTRY(name) KERNEL void name(PARAMETERS, const Sizes s)
#define GROUP_NUMBER (get_group_id(0) + get_global_offset(0) / GROUP_SIZE)
#define LOCAL_ARRAY(type, name) local type name[GROUP_SIZE]
