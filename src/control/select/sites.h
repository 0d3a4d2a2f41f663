// The run's table of sites, in shared memory. The controller only ever writes it.
#pragma once

#include <pthread.h>

#include "base/vector.h"
#include "protocol/shared.h"

// The controller's own record of a site. The strings are the module's.
struct site_origin {
	const char *name, *module;
	uint64_t address;
	bool has_return; // the function's returns are probed too
};

struct site_table {
	struct shared_site *sites;
	char *text;
	uint32_t count, text_used;
	bool keeps_text;
	size_t left_out;   // sites, as the table was full
	size_t names_lost; // as the text was full
	const char *last_name;
	uint32_t last_name_text;
	VECTOR(struct site_origin) origins;
	pthread_mutex_t origins_lock;
};

// Only handlers read the text, so a recording need keep none.
void sites_init(struct site_table *table, struct shared_header *shared, const struct shared_layout *layout,
		bool keeps_text);
// The offset of a copy. When the text is full that is 0, where "?" stands.
uint32_t sites_add_text(struct site_table *table, const char *text);
// Why there is no room for another site, or NULL.
const char *sites_refusal(const struct site_table *table);
// Sets the site's name from the origin.
uint32_t sites_add(struct site_table *table, struct shared_site site, struct site_origin origin);
void sites_rename(struct site_table *table, uint32_t site, const char *name);
// For any thread.
bool sites_origin(struct site_table *table, uint32_t site, struct site_origin *origin_ret);
void sites_free(struct site_table *table);
