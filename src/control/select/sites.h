// The run's table of sites, in shared memory. The controller only ever writes it.
#pragma once

#include "agent/shared.h"

struct site_table {
	struct shared_site *sites;
	char *text;
	uint32_t count, text_used;
};

void sites_init(struct site_table *table, struct shared_header *shared, const struct shared_layout *layout);
// The offset of a copy. When the text is full that is 0, where "?" stands.
uint32_t sites_add_text(struct site_table *table, const char *text);
bool sites_have_room(const struct site_table *table, size_t count);
uint32_t sites_add(struct site_table *table, struct shared_site site);
