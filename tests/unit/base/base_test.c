#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/bytes.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/memory_file.h"
#include "base/scoped.h"
#include "base/sorted.h"

// The lengths lie on both sides of the change from one method to the other.
static void sorting_is_stable_at_every_length(void **state)
{
	(void)state;
	unsigned seed = 1;
	for (size_t count = 0; count < 100; count++) {
		uint64_t keys[100];
		struct {
			uint64_t key, origin;
		} records[100];
		for (size_t i = 0; i < count; i++) {
			records[i].key = keys[i] = (uint64_t)(rand_r(&seed) % 4) << rand_r(&seed) % 4 * 20;
			records[i].origin = i;
		}
		sort_by_key(records, count, sizeof(*records));
		for (size_t i = 0; i < count; i++) {
			assert_int_equal(records[i].key, keys[records[i].origin]);
			assert_true(!i || records[i - 1].key < records[i].key ||
				    (records[i - 1].key == records[i].key &&
				     records[i - 1].origin < records[i].origin));
		}
	}
}

static void varints_take_a_byte_for_each_seven_bits(void **state)
{
	(void)state;
	for (unsigned bits = 1; bits <= 64; bits++) {
		byte_list bytes = { 0 };
		bytes_append_varint(&bytes, UINT64_MAX >> (64 - bits));
		assert_int_equal(bytes.count, (bits + 6) / 7);
		struct cursor cursor = { .next = bytes.items, .left = bytes.count };
		assert_int_equal(cursor_uleb(&cursor), UINT64_MAX >> (64 - bits));
		vector_free(&bytes);
	}
}

static void a_file_is_read_to_its_end_or_to_the_limit(void **state)
{
	(void)state;
	enum { SIZE = 100000 };
	static const size_t limits[] = { 0, 1, 8192, SIZE - 1, SIZE, SIZE + 1, SIZE_MAX };
	static char content[SIZE];
	for (size_t i = 0; i < SIZE; i++)
		content[i] = (char)(i % 251);
	scoped_fd fd = memory_file_create("test");
	assert_int_equal(write(fd, content, SIZE), SIZE);
	for (size_t i = 0; i < COUNT(limits); i++) {
		size_t size;
		lseek(fd, 0, SEEK_SET);
		scoped_memory char *text = file_read(fd, limits[i], &size);
		assert_int_equal(size, limits[i] < SIZE ? limits[i] : SIZE);
		assert_memory_equal(text, content, size);
		assert_int_equal(text[size], 0);
	}
}

static void a_failure_to_read_keeps_its_cause(void **state)
{
	(void)state;
	scoped_fd folder = open("/", O_RDONLY);
	assert_null(file_read(folder, 1, NULL));
	assert_int_equal(errno, EISDIR);
	assert_null(file_read(open("/dev/null/none", O_RDONLY), 1, NULL));
	assert_int_equal(errno, ENOTDIR);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sorting_is_stable_at_every_length),
		cmocka_unit_test(varints_take_a_byte_for_each_seven_bits),
		cmocka_unit_test(a_file_is_read_to_its_end_or_to_the_limit),
		cmocka_unit_test(a_failure_to_read_keeps_its_cause),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
