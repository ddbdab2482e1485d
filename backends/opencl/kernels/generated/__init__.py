"""What generated maps and reductions share: their launches, alone or many in one."""
