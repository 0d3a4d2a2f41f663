#include "trace/export/database.h"

#include <dlfcn.h>
#include <sqlite3.h>
#include <string.h>

#include "base/scoped.h"
#include "base/vector.h"

#define EACH_SQLITE_FUNCTION(X) \
	X(open_v2)              \
	X(close)                \
	X(exec) X(errmsg) X(prepare_v2) X(step) X(reset) X(finalize) X(bind_int64) X(bind_text) X(bind_blob64)

struct sqlite_library {
#define DECLARE(name) __typeof__(sqlite3_##name) *name;
	EACH_SQLITE_FUNCTION(DECLARE)
#undef DECLARE
};

struct value {
	enum { VALUE_NUMBER, VALUE_TEXT, VALUE_BYTES } type;
	int64_t number; // or the size
	const void *bytes;
};

struct inserter {
	struct database *database;
	sqlite3_stmt *one_row, *many_rows;
	unsigned columns, capacity, count;
	struct inserter *next;
	struct value values[];
};

struct database {
	struct sqlite_library sqlite;
	sqlite3 *connection;
	struct inserter *inserters;
	bool has_failed;
	struct error failure;
};

static bool load_library(struct sqlite_library *sqlite, struct error *err)
{
	void *library = dlopen("libsqlite3.so.0", RTLD_LAZY);
	bool ok = library;
#define LOAD(name) ok = ok && (sqlite->name = dlsym(library, "sqlite3_" #name));
	EACH_SQLITE_FUNCTION(LOAD)
#undef LOAD
	if (!ok)
		fail(err, "this format needs SQLite's library (Debian's libsqlite3-0): %s", dlerror());
	return ok;
}

static void check(struct database *database, int result)
{
	if (result == SQLITE_OK || result == SQLITE_DONE || database->has_failed)
		return;
	database->has_failed = true;
	fail(&database->failure, "cannot write the database: %s",
	     database->sqlite.errmsg(database->connection));
}

struct database *database_create(const char *path, struct error *err)
{
	struct sqlite_library sqlite;
	if (!load_library(&sqlite, err))
		return NULL;
	struct database *database = allocate(1, sizeof(*database));
	database->sqlite = sqlite;
	// A path that began with "file:" would be taken for a URI.
	scoped_memory char *plain = text_format("%s%s", *path == '/' ? "" : "./", path);
	check(database, sqlite.open_v2(plain, &database->connection,
				       SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL));
	// A file that fails is thrown away, so it needs no journal.
	database_run(database, "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN");
	return database;
}

void database_run(struct database *database, const char *statements)
{
	if (!database->has_failed)
		check(database, database->sqlite.exec(database->connection, statements, NULL, NULL, NULL));
}

bool database_has_failed(const struct database *database)
{
	return database->has_failed;
}

bool database_finish(struct database *database, struct error *err)
{
	for (struct inserter *inserter = database->inserters, *next; inserter; inserter = next) {
		next = inserter->next;
		database->sqlite.finalize(inserter->one_row);
		database->sqlite.finalize(inserter->many_rows);
		free(inserter);
	}
	database_run(database, "COMMIT");
	database->sqlite.close(database->connection);
	bool ok = !database->has_failed;
	if (!ok)
		*err = database->failure;
	free(database);
	return ok;
}

static sqlite3_stmt *prepare_insertion(struct database *database, const char *table, unsigned columns,
				       unsigned rows)
{
	scoped_memory char *text = allocate(strlen(table) + 32 + 4 * columns * rows, 1);
	char *out = stpcpy(stpcpy(stpcpy(text, "INSERT INTO "), table), " VALUES (?");
	for (unsigned i = 1; i < columns * rows; i++)
		out = stpcpy(out, i % columns ? ",?" : "),(?");
	*out = ')';
	sqlite3_stmt *statement = NULL;
	if (!database->has_failed)
		check(database,
		      database->sqlite.prepare_v2(database->connection, text, -1, &statement, NULL));
	return statement;
}

struct inserter *database_inserter(struct database *database, const char *table, unsigned columns,
				   unsigned rows_at_once)
{
	struct inserter *inserter =
		allocate(1, sizeof(*inserter) + columns * rows_at_once * sizeof(struct value));
	inserter->database = database;
	inserter->one_row = prepare_insertion(database, table, columns, 1);
	inserter->many_rows = prepare_insertion(database, table, columns, rows_at_once);
	inserter->columns = columns;
	inserter->capacity = columns * rows_at_once;
	inserter->next = database->inserters;
	return database->inserters = inserter;
}

static int bind_value(const struct sqlite_library *sqlite, sqlite3_stmt *statement, int place,
		      const struct value *value)
{
	if (value->type == VALUE_NUMBER)
		return sqlite->bind_int64(statement, place, value->number);
	if (value->type == VALUE_TEXT)
		return sqlite->bind_text(statement, place, value->bytes, -1, SQLITE_STATIC);
	return sqlite->bind_blob64(statement, place, value->bytes, (uint64_t)value->number, SQLITE_STATIC);
}

static void execute(struct database *database, sqlite3_stmt *statement, const struct value *values,
		    unsigned count)
{
	for (unsigned i = 0; i < count && !database->has_failed; i++)
		check(database, bind_value(&database->sqlite, statement, (int)i + 1, &values[i]));
	if (!database->has_failed)
		check(database, database->sqlite.step(statement));
	database->sqlite.reset(statement);
}

static void insert_value(struct inserter *inserter, struct value value)
{
	inserter->values[inserter->count++] = value;
	if (inserter->count == inserter->capacity) {
		execute(inserter->database, inserter->many_rows, inserter->values, inserter->count);
		inserter->count = 0;
	}
}

void insert_number(struct inserter *inserter, int64_t number)
{
	insert_value(inserter, (struct value){ .type = VALUE_NUMBER, .number = number });
}

void insert_text(struct inserter *inserter, const char *text)
{
	insert_value(inserter, (struct value){ .type = VALUE_TEXT, .bytes = text });
}

void insert_bytes(struct inserter *inserter, const void *bytes, size_t size)
{
	insert_value(inserter, (struct value){ VALUE_BYTES, (int64_t)size, size ? bytes : "" });
}

void inserter_flush(struct inserter *inserter)
{
	for (unsigned start = 0; start < inserter->count; start += inserter->columns)
		execute(inserter->database, inserter->one_row, inserter->values + start, inserter->columns);
	inserter->count = 0;
}
