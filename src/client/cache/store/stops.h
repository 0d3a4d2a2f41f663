// Addresses at which the dispatcher has work for the host: sites, and the returns of calls that began at
// them. No return address is replaced; its landing leads to the dispatcher instead.
#pragma once

#include <linux/rseq.h>

#include "client/cache/store/state.h"
#include "client/host/sites.h"

// These need host_lock().

void stops_add_site(struct site *site);
void stops_remove(uint64_t start, uint64_t end);
// Or the start of a restartable sequence.
bool stops_has_site(uint64_t pc);
void stops_add_sequence(const struct rseq_cs *sequence);
// The sequence to run at this place, or NULL.
const struct rseq_cs *stops_sequence(struct place place);
bool stops_has_return(uint64_t pc);
// Whether a branch is a function's own, back to its entry, where there is a site.
bool stops_is_loop(uint64_t from, uint64_t to);

// These run without it.

// Or NULL.
struct site *stops_site_at(uint64_t pc);
void stops_add_return(uint64_t address);
