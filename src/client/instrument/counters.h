// Inline counters.
//
// Each addition to a word must wait some seven cycles for the one before, which is longer than most blocks
// take. So while clients insert nothing but counters, and run only in events, a counter in a client's own
// data is *spread*: blocks add to different words, and those are gathered before each event.
#pragma once

#include "dr_api.h"

struct place;

struct count {
	void *address;
	int32_t amount;
	opnd_size_t size; // OPSZ_4 or OPSZ_8
	bool is_locked;
};

// Changes no register or flag.
void counters_insert(const struct place *at, struct count count);

extern bool counters_are_spread;
void counters_gather(void);
// From now on a client's code may look at its counters outside an event.
void counters_stop_spreading(void);
// The clients are gone.
void counters_forget(void);
