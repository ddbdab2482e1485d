// Teams of work-items on any GPU. They wait for each other together with their whole work-group.
#define TEAM_BARRIER LOCAL_BARRIER
#define USES_WORDS 1

// The lanes of this team that have this digit. They find each other in a word of bits, which is zero between calls.
INLINE uint lanes_with(const int digit, const int lane, local uint *words) {
  atomic_or(&words[digit], 1u << lane);
  TEAM_BARRIER;
  return words[digit];
}
