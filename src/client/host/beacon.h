// The mappings by which other processes, and later hosts, know of this one: see client/inject/beacon.h.
#pragma once

#include "client/boot/boot.h"
#include "process/mappings.h"
#include "symbols/module.h"

// `detach` is for a thread that another process starts.
void beacon_raise(void (*detach)(struct boot_reply *reply));
void beacon_lower(void);
// Tells a later host which mappings were this one's.
void beacon_leave_former(void);

typedef VECTOR(struct address_range) address_ranges;

// Appends the code of this host and of former ones.
void beacon_list_private(const mapping_list *mappings, address_ranges *ranges);
