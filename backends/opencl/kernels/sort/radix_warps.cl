// On NVIDIA GPUs a team of work-items is a warp, which need not wait for the rest of its work-group.
#define TEAM_BARRIER asm volatile("bar.warp.sync 0xffffffff;" ::: "memory")
#define USES_WORDS 0

// The lanes of this team that have this digit, by a vote on each bit.
INLINE uint lanes_with(const int digit, const int lane, local uint *words) {
  uint same = ~0u;
  UNROLL for (int bit = 1; bit < DIGITS; bit *= 2) {
    uint agreeing;
    asm volatile("{ .reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
                 "  vote.sync.ballot.b32 %0, p, 0xffffffff; @!p not.b32 %0, %0; }"
                 : "=r"(agreeing) : "r"(digit), "r"(bit));
    same &= agreeing;
  }
  return same;
}
