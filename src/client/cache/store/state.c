#include "client/cache/store/state.h"

struct cache_statistics cache_statistics;

void cache_give_up(const char *why, uint64_t address)
{
	host_misuse(address ? "%s, at %#lx" : "%s", why, address);
}
