#include "control/select/sites.h"

#include <string.h>

void sites_init(struct site_table *table, struct shared_header *shared, const struct shared_layout *layout,
		bool keeps_text)
{
	*table = (struct site_table){ .sites = (struct shared_site *)((char *)shared + layout->sites),
				      .text = (char *)shared + layout->site_text,
				      .keeps_text = keeps_text,
				      .origins_lock = PTHREAD_MUTEX_INITIALIZER };
	sites_add_text(table, "?");
}

uint32_t sites_add_text(struct site_table *table, const char *text)
{
	size_t size = strlen(text) + 1;
	if (!table->keeps_text)
		return 0;
	if (size > SITE_TEXT_BYTES - table->text_used) {
		table->names_lost++;
		return 0;
	}
	memcpy(table->text + table->text_used, text, size);
	table->text_used += (uint32_t)size;
	return table->text_used - (uint32_t)size;
}

const char *sites_refusal(const struct site_table *table)
{
	return table->count < SITE_LIMIT
		       ? NULL
		       : "a run can have at most 262144 probes; name fewer functions or modules";
}

uint32_t sites_add(struct site_table *table, struct shared_site site, struct site_origin origin)
{
	// A function's probes come one after another.
	if (origin.name != table->last_name)
		table->last_name_text = sites_add_text(table, origin.name);
	table->last_name = origin.name;
	site.name = table->last_name_text;
	site.address = (uint32_t)origin.address;
	table->sites[table->count] = site;
	pthread_mutex_lock(&table->origins_lock);
	vector_push(&table->origins, origin);
	pthread_mutex_unlock(&table->origins_lock);
	return table->count++;
}

void sites_rename(struct site_table *table, uint32_t site, const char *name)
{
	table->sites[site].name = sites_add_text(table, name);
	pthread_mutex_lock(&table->origins_lock);
	table->origins.items[site].name = name;
	pthread_mutex_unlock(&table->origins_lock);
}

bool sites_origin(struct site_table *table, uint32_t site, struct site_origin *origin_ret)
{
	pthread_mutex_lock(&table->origins_lock);
	bool exists = site < table->origins.count;
	if (exists)
		*origin_ret = table->origins.items[site];
	pthread_mutex_unlock(&table->origins_lock);
	return exists;
}

void sites_free(struct site_table *table)
{
	vector_free(&table->origins);
}
