// Fills a new SQLite file. The library is loaded on first use, so that no other command waits for it.
//
// The first failure is kept, and nothing is done after it.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct database;
struct inserter;

struct database *database_create(const char *path, struct error *err);
void database_run(struct database *database, const char *statements);
bool database_has_failed(const struct database *database);
// Commits, and frees the database and its inserters.
bool database_finish(struct database *database, struct error *err);

// A row is inserted when it has a value for each column. Rows wait until there are `rows_at_once` of them,
// which is faster, and must then be flushed before the end.
struct inserter *database_inserter(struct database *database, const char *table, unsigned columns,
				   unsigned rows_at_once);
void insert_number(struct inserter *inserter, int64_t number);
// The text and the bytes must last until their row is inserted. NULL text is SQL's NULL.
void insert_text(struct inserter *inserter, const char *text);
void insert_bytes(struct inserter *inserter, const void *bytes, size_t size);
void inserter_flush(struct inserter *inserter);
