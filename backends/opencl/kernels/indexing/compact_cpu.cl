KERNEL void compact(PARAMETERS) {
  const int stretch = get_global_id(0), first = stretch * s.span, last = first + LESSER(s.span, s.length - first);
  mask += s.offset;
  int found = 0;
  if (!s.writes) {
    for (int i = first; i < last; i++) found += mask[i * s.stride] != 0;
    counts[stretch] = found;
    return;
  }
  for (int earlier = 0; earlier < stretch; earlier++) found += counts[earlier];
  // A false element's item is overwritten by the next, which costs less than a branch on random data.
  for (int i = first, end = found + counts[stretch]; found < end; i++) {
    out[found] = ITEM(i);
    found += mask[i * s.stride] != 0;
  }
}
