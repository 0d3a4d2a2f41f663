// The events that only the code cache has, for the core interface and for drmgr.
#pragma once

#include "client/cache/store/events.h"

extern const struct cache_upcalls cache_events;

// Selects the cache, and has `seen` called once for each block that is translated, with no lock held. This is
// much quicker than a block event. NULL ends it.
void cache_watch_blocks(void (*seen)(uint64_t start, size_t size));
