// What the table of sites, the hits and the waits for those share.
#pragma once

#include "client/host/sites.h"

#pragma GCC visibility push(hidden)

extern struct site **sites_by_number;
// Removals up to this one hold for hits under way too.
extern uint64_t sites_firm_removals;
extern uint32_t sites_awaiters;
extern bool sites_are_shut; // not even calls in flight are acted on

#pragma GCC visibility pop

// For the hits that other threads have begun. Returns whether all are over. `self` may be NULL.
bool sites_await_others(struct host_thread *self);
