// Option strings, runtime options and the lines of files.
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#undef fail // Stylet has its own

#include <string.h>
#include <sys/mman.h>

#include "base/scoped.h"
#include "deploy/lines.h"
#include "deploy/settings.h"

static struct error err;

static char *random_text(unsigned *seed, const char *const pieces[], size_t count, int most)
{
	char *text = text_copy("");
	for (int left = rand_r(seed) % (most + 1); left > 0; left--) {
		scoped_memory char *before = text;
		text = text_format("%s%s", before, pieces[(size_t)rand_r(seed) % count]);
	}
	return text;
}

static void a_clients_words_come_back_or_are_refused(void **state)
{
	(void)state;
	static const char *const pieces[] = { "a", "b", "-", " ", "\t", "\"", "'", "`", "\\", "=" };
	unsigned seed = 1, accepted = 0;
	for (int round = 0; round < 3000; round++) {
		scoped_words words = { 0 };
		bool is_plain = true;
		for (int left = rand_r(&seed) % 4; left > 0; left--)
			is_plain &= !strpbrk(
				*vector_push(&words, random_text(&seed, pieces, COUNT(pieces), 4)), "'`");
		scoped_settings given = { 0 };
		if (!settings_add_client_words(&given, "/a b.so", &words, false, &err)) {
			assert_false(is_plain);
			assert_non_null(strstr(err.message, "all three"));
			continue;
		}
		scoped_memory char *text = settings_text(&given, &err);
		scoped_settings read = { 0 };
		assert_true(text && settings_parse(&read, text, &err));
		vector_each(client, &read.clients) {
			assert_int_equal(client->argc, words.count + 1);
			assert_string_equal(client->argv[0], "/a b.so");
			for (size_t i = 0; i < words.count; i++)
				assert_string_equal(client->argv[i + 1], words.items[i]);
			accepted++;
		}
	}
	assert_true(accepted > 2000);
}

static void any_text_is_refused_or_written_back_alike(void **state)
{
	(void)state;
	static const char *const pieces[] = { " ",
					      " -client_lib ",
					      " -client_lib32 ",
					      " -logdir ",
					      " -stats",
					      " -stack_size ",
					      "64",
					      ";",
					      ";1;",
					      "/x",
					      "\"",
					      "'" };
	unsigned seed = 2;
	for (int round = 0; round < 20000; round++) {
		scoped_memory char *text = random_text(&seed, pieces, COUNT(pieces), 7);
		scoped_settings first, second = { 0 };
		if (!settings_parse(&first, text, &err))
			continue;
		scoped_memory char *written = settings_text(&first, &err);
		assert_true(written && settings_parse(&second, written, &err));
		scoped_memory char *again = settings_text(&second, &err);
		assert_string_equal(again, written);
	}
}

static void sizes_are_whole_pages_within_their_bounds(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		uint64_t bytes; // 0 if it is refused
	} cases[] = { { "64", 64 << 10 },
		      { "64k", 64 << 10 },
		      { "2M", 2 << 20 },
		      { "65536B", 64 << 10 },
		      { "1G", 1 << 30 },
		      { "2G", 0 },
		      { "66K", 0 },
		      { "0", 0 },
		      { "-64", 0 },
		      { "64KB", 0 },
		      { "K", 0 },
		      { "''", 0 },
		      { "18014398509482048K", 0 } };
	for (size_t i = 0; i < COUNT(cases); i++) {
		scoped_memory char *text = text_format("-stack_size %s", cases[i].text);
		scoped_settings settings;
		uint64_t bytes = settings_parse(&settings, text, &err) ? settings.options.stack_size : 0;
		if (bytes != cases[i].bytes)
			print_error("for %s\n", text);
		assert_int_equal(bytes, cases[i].bytes);
	}
}

static void the_last_word_chooses_the_engine(void **state)
{
	(void)state;
	static const struct {
		const char *text;
		enum engine_choice engine;
	} cases[] = { { "", ENGINE_AS_NEEDED },
		      { "-code_api -probe_api", ENGINE_AS_NEEDED },
		      { "-probe_api -hotp_only", ENGINE_PATCH },
		      { "-mode code -mode probe", ENGINE_PATCH },
		      { "-hotp_only -mode code", ENGINE_CACHE } };
	for (size_t i = 0; i < COUNT(cases); i++) {
		scoped_settings settings;
		assert_true(settings_parse(&settings, cases[i].text, &err));
		assert_int_equal(settings.options.engine, cases[i].engine);
	}
}

static void lines_keep_their_numbers_whatever_ends_them(void **state)
{
	(void)state;
	static const char *const texts[] = { "# A=0\n\nA=1 = 2\nB\n", "\xef\xbb\xbf# A=0\r\n\r\nA=1 = 2\r\nB",
					     "#\r \r A = 1 = 2\t\rB\r" };
	for (size_t i = 0; i < COUNT(texts); i++) {
		scoped_fd fd = memfd_create("lines", 0);
		scoped_lines lines = { 0 };
		assert_true(pwrite(fd, texts[i], strlen(texts[i]), 0) > 0 &&
			    lines_read(&lines, fd, "file", &err));
		assert_int_equal(lines.count, 2);
		assert_string_equal(lines_find(&lines, "A")->value, "1 = 2");
		assert_int_equal(lines_find(&lines, "B")->number, 4);
		assert_null(lines_find(&lines, "B")->value);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_clients_words_come_back_or_are_refused),
		cmocka_unit_test(any_text_is_refused_or_written_back_alike),
		cmocka_unit_test(sizes_are_whole_pages_within_their_bounds),
		cmocka_unit_test(the_last_word_chooses_the_engine),
		cmocka_unit_test(lines_keep_their_numbers_whatever_ends_them),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
