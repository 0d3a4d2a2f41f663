#include "control/select/sites.h"

#include <string.h>

void sites_init(struct site_table *table, struct shared_header *shared, const struct shared_layout *layout)
{
	*table = (struct site_table){ .sites = (struct shared_site *)((char *)shared + layout->sites),
				      .text = (char *)shared + layout->site_text };
	sites_add_text(table, "?");
}

uint32_t sites_add_text(struct site_table *table, const char *text)
{
	size_t size = strlen(text) + 1;
	if (size > SITE_TEXT_BYTES - table->text_used)
		return 0;
	memcpy(table->text + table->text_used, text, size);
	table->text_used += (uint32_t)size;
	return table->text_used - (uint32_t)size;
}

bool sites_have_room(const struct site_table *table, size_t count)
{
	return count <= SITE_LIMIT - table->count;
}

uint32_t sites_add(struct site_table *table, struct shared_site site)
{
	table->sites[table->count] = site;
	return table->count++;
}
