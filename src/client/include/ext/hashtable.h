// drcontainers: a hash table that grows. A payload must not be NULL.
#pragma once

#include "dr_api.h"

typedef enum { HASH_INTPTR, HASH_STRING, HASH_STRING_NOCASE, HASH_CUSTOM } hash_type_t;

typedef struct _hash_entry_t {
	void *key, *payload;
	struct _hash_entry_t *next;
} hash_entry_t;

typedef struct _hashtable_config_t {
	size_t size; // of this structure
	bool resizable;
	uint resize_threshold; // entries for each 100 buckets
	void (*free_key_func)(void *);
} hashtable_config_t;

// A client may walk the HASHTABLE_SIZE(table_bits) chains of `table`.
typedef struct _hashtable_t {
	hash_entry_t **table;
	hash_type_t hashtype;
	bool str_dup;
	void *lock;
	uint table_bits;
	bool synch;
	void (*free_payload_func)(void *);
	uint (*hash_key_func)(void *);
	bool (*cmp_key_func)(void *, void *);
	uint entries;
	hashtable_config_t config;
} hashtable_t;

#define HASHTABLE_SIZE(num_bits) (1U << (num_bits))

// With `str_dup` the table keeps copies of its string keys. With `synch`, which the first form has, each call
// takes the table's lock. The functions may be NULL, but HASH_CUSTOM needs the last two.
DR_API void hashtable_init(hashtable_t *table, uint num_bits, hash_type_t hashtype, bool str_dup);
DR_API void hashtable_init_ex(hashtable_t *table, uint num_bits, hash_type_t hashtype, bool str_dup,
			      bool synch, void (*free_payload_func)(void *), uint (*hash_key_func)(void *),
			      bool (*cmp_key_func)(void *, void *));
DR_API void hashtable_configure(hashtable_t *table, hashtable_config_t *config);
// Other memory, and another way to complain, for all tables. It must come before the first is made.
DR_API void hashtable_global_config(void *(*alloc_func)(size_t), void (*free_func)(void *, size_t),
				    void (*assert_fail_func)(const char *));
DR_API void hashtable_clear(hashtable_t *table);
DR_API void hashtable_delete(hashtable_t *table);

DR_API void *hashtable_lookup(hashtable_t *table, void *key);
// False if the key is there.
DR_API bool hashtable_add(hashtable_t *table, void *key, void *payload);
// Returns the former payload, which it does not free, or NULL.
DR_API void *hashtable_add_replace(hashtable_t *table, void *key, void *payload);
DR_API bool hashtable_remove(hashtable_t *table, void *key);
// Keys from `start` up to but without `end`.
DR_API bool hashtable_remove_range(hashtable_t *table, void *start, void *end);

// These take no lock. The function may remove the entry that it is given.
DR_API void hashtable_apply_to_all_payloads(hashtable_t *table, void (*apply_func)(void *payload));
DR_API void hashtable_apply_to_all_payloads_user_data(hashtable_t *table,
						      void (*apply_func)(void *payload, void *user_data),
						      void *user_data);
DR_API void hashtable_apply_to_all_key_payload_pairs_user_data(
	hashtable_t *table, void (*apply_func)(void *key, void *payload, void *user_data), void *user_data);

DR_API void hashtable_lock(hashtable_t *table);
DR_API void hashtable_unlock(hashtable_t *table);
DR_API bool hashtable_lock_self_owns(hashtable_t *table);

// Equal but for the case of ASCII letters.
DR_API bool stri_eq(const char *s1, const char *s2);
