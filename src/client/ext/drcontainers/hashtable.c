#include "hashtable.h"

#include <string.h>

#include "client/ext/drcontainers/guard.h"
#include "client/host/core/host.h"

enum { MOST_BITS = 30, DEFAULT_THRESHOLD = 75 };

static void *(*take_memory)(size_t size) = dr_global_alloc;
static void (*give_back)(void *block, size_t size) = dr_global_free;
static void (*complain)(const char *message);

void hashtable_global_config(void *(*alloc_func)(size_t), void (*free_func)(void *, size_t),
			     void (*assert_fail_func)(const char *))
{
	take_memory = alloc_func ?: dr_global_alloc;
	give_back = free_func ?: dr_global_free;
	complain = assert_fail_func;
}

static void check(bool condition, const char *message)
{
	if (condition)
		return;
	if (complain)
		complain(message);
	host_misuse("%s", message);
}

static unsigned char folded(unsigned char letter)
{
	return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter;
}

bool stri_eq(const char *s1, const char *s2)
{
	while (*s1 && folded(*s1) == folded(*s2))
		s1++, s2++;
	return !*s1 && !*s2;
}

static bool has_strings(const hashtable_t *table)
{
	return table->hashtype == HASH_STRING || table->hashtype == HASH_STRING_NOCASE;
}

static hash_entry_t **chain_of(const hashtable_t *table, void *key)
{
	uint64 hash = (uint64)key;
	if (table->hash_key_func) {
		hash = table->hash_key_func(key);
	} else if (has_strings(table)) {
		hash = 0xcbf29ce484222325; // FNV-1a
		for (const unsigned char *at = key; *at; at++)
			hash = (hash ^ (table->hashtype == HASH_STRING ? *at : folded(*at))) * 0x100000001b3;
	}
	// The product's top bits depend on all of the key's, so aligned addresses spread too.
	return &table->table[hash * 0x9e3779b97f4a7c15 >> 32 >> (32 - table->table_bits)];
}

static bool are_equal(const hashtable_t *table, void *a, void *b)
{
	if (table->cmp_key_func)
		return table->cmp_key_func(a, b);
	if (!has_strings(table))
		return a == b;
	return table->hashtype == HASH_STRING ? strcmp(a, b) == 0 : stri_eq(a, b);
}

// The link to the key's entry, or the NULL that ends its chain.
static hash_entry_t **link_to(const hashtable_t *table, void *key)
{
	hash_entry_t **link = chain_of(table, key);
	while (*link && !are_equal(table, (*link)->key, key))
		link = &(*link)->next;
	return link;
}

static size_t bytes_of_chains(uint bits)
{
	return HASHTABLE_SIZE(bits) * sizeof(hash_entry_t *);
}

static hash_entry_t **new_chains(uint bits)
{
	return memset(take_memory(bytes_of_chains(bits)), 0, bytes_of_chains(bits));
}

void hashtable_init_ex(hashtable_t *table, uint num_bits, hash_type_t hashtype, bool str_dup, bool synch,
		       void (*free_payload_func)(void *), uint (*hash_key_func)(void *),
		       bool (*cmp_key_func)(void *, void *))
{
	check(table && num_bits <= MOST_BITS, "hashtable_init: there is no table, or it has over 30 bits");
	check(hashtype != HASH_CUSTOM || (hash_key_func && cmp_key_func),
	      "hashtable_init: HASH_CUSTOM needs functions to hash and to compare");
	*table = (hashtable_t){
		.table = new_chains(num_bits),
		.hashtype = hashtype,
		.str_dup = str_dup,
		.lock = dr_recurlock_create(),
		.table_bits = num_bits,
		.synch = synch,
		.free_payload_func = free_payload_func,
		.hash_key_func = hash_key_func,
		.cmp_key_func = cmp_key_func,
		.config = { sizeof(table->config), true, DEFAULT_THRESHOLD, NULL },
	};
	check(!str_dup || has_strings(table), "hashtable_init: str_dup is for string keys");
}

void hashtable_init(hashtable_t *table, uint num_bits, hash_type_t hashtype, bool str_dup)
{
	hashtable_init_ex(table, num_bits, hashtype, str_dup, true, NULL, NULL, NULL);
}

void hashtable_configure(hashtable_t *table, hashtable_config_t *config)
{
	check(config && config->size > sizeof(config->size) && config->size <= sizeof(*config),
	      "hashtable_configure: set the `size` of the configuration");
	memcpy(&table->config, config, config->size);
}

void *hashtable_lookup(hashtable_t *table, void *key)
{
	GUARD(table);
	const hash_entry_t *entry = *link_to(table, key);
	return entry ? entry->payload : NULL;
}

static void grow_if_full(hashtable_t *table)
{
	uint bits = table->table_bits;
	if (!table->config.resizable || bits == MOST_BITS ||
	    (uint64)table->entries * 100 <= (uint64)table->config.resize_threshold << bits)
		return;
	hash_entry_t **former = table->table;
	table->table = new_chains(++table->table_bits);
	for (uint i = 0; i < HASHTABLE_SIZE(bits); i++)
		for (hash_entry_t *entry; (entry = former[i]);) {
			hash_entry_t **chain = chain_of(table, entry->key);
			former[i] = entry->next;
			entry->next = *chain;
			*chain = entry;
		}
	give_back(former, bytes_of_chains(bits));
}

static void append(hashtable_t *table, hash_entry_t **end, void *key, void *payload)
{
	if (table->str_dup)
		key = memcpy(take_memory(strlen(key) + 1), key, strlen(key) + 1);
	hash_entry_t *entry = take_memory(sizeof(*entry));
	*entry = (hash_entry_t){ key, payload, NULL };
	*end = entry;
	table->entries++;
	grow_if_full(table);
}

bool hashtable_add(hashtable_t *table, void *key, void *payload)
{
	check(payload, "hashtable_add: the payload is NULL, which stands for an absent key");
	GUARD(table);
	hash_entry_t **link = link_to(table, key);
	if (*link)
		return false;
	append(table, link, key, payload);
	return true;
}

void *hashtable_add_replace(hashtable_t *table, void *key, void *payload)
{
	check(payload, "hashtable_add_replace: the payload is NULL, which stands for an absent key");
	GUARD(table);
	hash_entry_t **link = link_to(table, key), *entry = *link;
	if (!entry) {
		append(table, link, key, payload);
		return NULL;
	}
	if (!table->str_dup && entry->key != key) {
		if (table->config.free_key_func)
			table->config.free_key_func(entry->key);
		entry->key = key;
	}
	void *former = entry->payload;
	entry->payload = payload;
	return former;
}

static void unlink_entry(hashtable_t *table, hash_entry_t **link)
{
	hash_entry_t *entry = *link;
	*link = entry->next;
	table->entries--;
	if (table->str_dup)
		give_back(entry->key, strlen(entry->key) + 1);
	else if (table->config.free_key_func)
		table->config.free_key_func(entry->key);
	if (table->free_payload_func)
		table->free_payload_func(entry->payload);
	give_back(entry, sizeof(*entry));
}

bool hashtable_remove(hashtable_t *table, void *key)
{
	GUARD(table);
	hash_entry_t **link = link_to(table, key);
	if (!*link)
		return false;
	unlink_entry(table, link);
	return true;
}

bool hashtable_remove_range(hashtable_t *table, void *start, void *end)
{
	GUARD(table);
	uint before = table->entries;
	for (uint i = 0; i < HASHTABLE_SIZE(table->table_bits); i++)
		for (hash_entry_t **link = &table->table[i]; *link;)
			if ((uintptr_t)(*link)->key >= (uintptr_t)start &&
			    (uintptr_t)(*link)->key < (uintptr_t)end)
				unlink_entry(table, link);
			else
				link = &(*link)->next;
	return table->entries != before;
}

void hashtable_clear(hashtable_t *table)
{
	GUARD(table);
	for (uint i = 0; i < HASHTABLE_SIZE(table->table_bits); i++)
		while (table->table[i])
			unlink_entry(table, &table->table[i]);
}

void hashtable_delete(hashtable_t *table)
{
	hashtable_clear(table);
	give_back(table->table, bytes_of_chains(table->table_bits));
	dr_recurlock_destroy(table->lock);
	table->table = table->lock = NULL;
}

#define each_entry(entry, table)                                                                          \
	for (uint i = 0; i < HASHTABLE_SIZE((table)->table_bits); i++)                                    \
		for (hash_entry_t *entry = (table)->table[i], *next; entry && (next = entry->next, true); \
		     entry = next)

void hashtable_apply_to_all_payloads(hashtable_t *table, void (*apply_func)(void *payload))
{
	each_entry(entry, table)
	{
		apply_func(entry->payload);
	}
}

void hashtable_apply_to_all_payloads_user_data(hashtable_t *table,
					       void (*apply_func)(void *payload, void *user_data),
					       void *user_data)
{
	each_entry(entry, table)
	{
		apply_func(entry->payload, user_data);
	}
}

void hashtable_apply_to_all_key_payload_pairs_user_data(
	hashtable_t *table, void (*apply_func)(void *key, void *payload, void *user_data), void *user_data)
{
	each_entry(entry, table)
	{
		apply_func(entry->key, entry->payload, user_data);
	}
}

void hashtable_lock(hashtable_t *table)
{
	dr_recurlock_lock(table->lock);
}

void hashtable_unlock(hashtable_t *table)
{
	dr_recurlock_unlock(table->lock);
}

bool hashtable_lock_self_owns(hashtable_t *table)
{
	return dr_recurlock_self_owns(table->lock);
}
