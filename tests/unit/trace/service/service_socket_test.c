// The library against a server in this process, checked by the bytes that the reader finds.
#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>
#undef fail // base/error.h has a function of this name

#include "base/scoped.h"
#include "base/vector.h"
#include "trace/client/stylet_trace.h"
#include "trace/file/reader.h"
#include "trace/service/server.h"

enum { BUFFER_BYTES = 4096, TABLE_BYTES = 100000 };

static char folder[64];
static struct server *server;
static struct error err;
static const struct trace *trace;

struct found {
	uint32_t type;
	size_t size;
	int byte; // that all are, or -1
};

static VECTOR(struct found) records;

static int set_up(void **state)
{
	(void)state;
	snprintf(folder, sizeof(folder), "/tmp/stylet-test-XXXXXX");
	if (!mkdtemp(folder) || setenv("XDG_RUNTIME_DIR", folder, true) || unsetenv("STYLET_TRACE_INSTANCE"))
		return 1;
	server = server_start(&(struct server_options){ .instance = "default",
							.folder = folder,
							.shape = { BUFFER_BYTES, 4, false },
							.memory_cap = 64 << 20 },
			      &err);
	trace = NULL;
	return !server;
}

static int tear_down(void **state)
{
	(void)state;
	trace_close(trace);
	vector_free(&records);
	scoped_memory char *inner = text_format("%s/stylet", folder);
	return rmdir(inner) || rmdir(folder);
}

static bool keep_record(void *user, const struct trace_record *record)
{
	(void)user;
	const uint8_t *bytes = record->bytes;
	bool is_even = record->size && memcmp(bytes, bytes + 1, record->size - 1) == 0;
	vector_push(&records, (struct found){ record->type, record->size, is_even ? bytes[0] : -1 });
	return true;
}

static void finish(size_t record_count)
{
	assert_true(server_finish(server, &err));
	scoped_memory char *pattern = text_format("%s/*.trace", folder);
	glob_t files;
	assert_int_equal(glob(pattern, 0, NULL, &files), 0);
	assert_int_equal(files.gl_pathc, 1);
	assert_non_null(trace = trace_open(files.gl_pathv[0], &err));
	assert_true(trace->is_complete && trace_each_record(trace, NULL, keep_record, NULL, &err));
	unlink(files.gl_pathv[0]);
	globfree(&files);
	assert_int_equal(records.count, record_count);
}

static void expect_record(size_t index, uint32_t type, size_t size, int byte)
{
	assert_int_equal(records.items[index].type, type);
	assert_int_equal(records.items[index].size, size);
	assert_int_equal(records.items[index].byte, size ? byte : -1);
}

static void the_calls_pass_buffers_to_and_fro(void **state)
{
	(void)state;
	stylet_trace_session session;
	struct stylet_trace_buffer first, second, table;
	uint32_t flags;
	assert_int_equal(stylet_trace_create_session(NULL, &session, &first, &flags), STYLET_TRACE_OK);
	assert_int_equal(flags, STYLET_TRACE_ENTRIES | STYLET_TRACE_EXITS);
	assert_int_equal(stylet_trace_allocate_buffer(session, &second), STYLET_TRACE_OK);
	assert_true(second.pool == first.pool && second.offset != first.offset &&
		    second.size == BUFFER_BYTES);
	assert_null(stylet_trace_reserve(&first, 1, 1));

	assert_true(stylet_trace_append(&first, 1, "aaa", 3));
	assert_int_equal(stylet_trace_exchange_buffer(session, &first), STYLET_TRACE_OK);
	assert_true(stylet_trace_append(&first, 2, "b", 1));
	struct stylet_trace_buffer copy = first;
	assert_int_equal(stylet_trace_return_buffer(session, &first), STYLET_TRACE_OK);
	assert_true(first.size == 0 && !stylet_trace_append(&first, 1, "", 0));
	assert_int_equal(stylet_trace_return_buffer(session, &copy), STYLET_TRACE_INVALID);

	assert_true(stylet_trace_append(&second, UINT32_MAX, "cc", 2));
	assert_int_equal(stylet_trace_allocate_large_buffer(session, TABLE_BYTES, &table), STYLET_TRACE_OK);
	void *counters = stylet_trace_reserve(&table, 4, TABLE_BYTES);
	assert_non_null(counters);
	memset(counters, 'd', TABLE_BYTES);
	stylet_trace_count_lost(session, 9);
	stylet_trace_session stale = session;
	assert_int_equal(stylet_trace_close_session(&session), STYLET_TRACE_OK);
	assert_true(session == 0 && !stylet_trace_append(&second, 1, "", 0));
	assert_int_equal(stylet_trace_allocate_buffer(stale, &second), STYLET_TRACE_INVALID);

	finish(4);
	expect_record(0, 1, 3, 'a');
	expect_record(1, 2, 1, 'b');
	expect_record(2, UINT32_MAX, 2, 'c');
	expect_record(3, 4, TABLE_BYTES, 'd');
	assert_int_equal(trace->loss_count, 1);
	assert_int_equal(trace->losses[0].count, 9);
}

static void a_child_cannot_write_to_its_parents_buffers(void **state)
{
	(void)state;
	stylet_trace_session session;
	struct stylet_trace_buffer buffer, table;
	assert_int_equal(stylet_trace_create_session(NULL, &session, &buffer, NULL), STYLET_TRACE_OK);
	assert_int_equal(stylet_trace_allocate_large_buffer(session, TABLE_BYTES, &table), STYLET_TRACE_OK);
	char *counters = stylet_trace_reserve(&table, 1, TABLE_BYTES);
	pid_t child = fork();
	if (child == 0) {
		counters[5] = 1;
		_exit(stylet_trace_append(&buffer, 2, "x", 1) ||
		      stylet_trace_close_session(&session) != STYLET_TRACE_INVALID);
	}
	int status;
	assert_true(waitpid(child, &status, 0) == child && status == 0);
	assert_int_equal(stylet_trace_close_session(&session), STYLET_TRACE_OK);
	finish(1);
	expect_record(0, 1, TABLE_BYTES, 0);
}

static size_t size_of_record(size_t index)
{
	return index % 2 ? index % 40 : BUFFER_BYTES - 200 + index;
}

static void records_on_both_sides_of_a_buffers_size_keep_their_order(void **state)
{
	(void)state;
	enum { RECORDS = 400 };
	static char bytes[2 * BUFFER_BYTES];
	stylet_trace_function function = stylet_trace_name("between");
	for (uint32_t i = 0; i < RECORDS; i++) {
		stylet_trace_call call = stylet_trace_enter(function);
		assert_true(
			stylet_trace_record(i, memset(bytes, (uint8_t)i, sizeof(bytes)), size_of_record(i)));
		stylet_trace_exit(call);
	}
	finish(RECORDS);
	for (uint32_t i = 0; i < RECORDS; i++)
		expect_record(i, i, size_of_record(i), (uint8_t)i);
	assert_true(trace->calls == RECORDS && trace->thread_count == 1);
	assert_string_equal(trace->functions[trace->function_count - 1].name, "between");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(the_calls_pass_buffers_to_and_fro),
		TEST(a_child_cannot_write_to_its_parents_buffers),
		TEST(records_on_both_sides_of_a_buffers_size_keep_their_order),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
