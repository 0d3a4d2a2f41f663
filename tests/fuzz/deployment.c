// Runtime options, configuration files, tool files, the files that a host keeps, and drcov's logs.
#include <fcntl.h>
#include <sys/stat.h>

#include "client/host/kept_files.h"
#include "client/tools/drcov/lcov.h"
#include "deploy/registration.h"
#include "deploy/tool.h"
#include "rig.h"

#define SETTINGS                                                                                             \
	"-no_follow_children -stack_size 64K -logdir \"a b\" -logmask 0x10 -client_lib '/a.so;1f;-x `y z`' " \
	"-client_lib32 /b.so;2; -max_bb_instrs 9"

// What is written reads back as the same.
static void run_options(struct cursor input)
{
	scoped_memory char *text = take_rest(&input);
	struct error err = { 0 };
	scoped_settings settings;
	if (!settings_parse(&settings, text, &err)) {
		EXPECT(*err.message);
		return;
	}
	scoped_memory char *written = settings_text(&settings, &err);
	if (!written)
		return;
	scoped_settings again;
	EXPECT(settings_parse(&again, written, &err));
	EXPECT(again.words.count == settings.words.count && again.clients.count == settings.clients.count);
	for (size_t i = 0; i < again.words.count; i++)
		EXPECT(strcmp(again.words.items[i], settings.words.items[i]) == 0);
	for (size_t i = 0; i < again.clients.count; i++) {
		const struct client_setting *was = &settings.clients.items[i], *is = &again.clients.items[i];
		EXPECT(is->id == was->id && is->argc == was->argc);
		for (int word = 0; word < is->argc; word++)
			EXPECT(strcmp(is->argv[word], was->argv[word]) == 0);
	}
}

static void seed_options(void)
{
	add_text_seed(SETTINGS);
}

FUZZ_TARGET(options, .run = run_options, .make_seeds = seed_options, .most_bytes = 2200, .short_runs = 3000);

static void make_folder(void)
{
	EXPECT(mkdir(".dynamorio", 0700) == 0);
}

static void run_configuration(struct cursor input)
{
	struct error err;
	write_whole(".dynamorio/fuzzed.config64", input.next, input.left);
	free(settings_for_exec("/bin/fuzzed", 1, (char *[]){ NULL }, ".dynamorio", "-stats", true, &err));
	scoped_registration registration = { 0 };
	scoped_registration again = { 0 };
	if (registration_read(&registration, ".dynamorio", "fuzzed.config64", &err) &&
	    registration_write(&registration, ".dynamorio", "copy", &err)) {
		EXPECT(registration_read(&again, ".dynamorio", "copy", &err));
		EXPECT(registration_runs(&again) == registration_runs(&registration));
	}
}

static void seed_configuration(void)
{
	add_text_seed("\xef\xbb\xbf# a comment\r\n" CONFIG_RUNUNDER " = 1\r\n\n" CONFIG_OPTIONS "=" SETTINGS
		      "\n" CONFIG_LOGDIR "=/logs\n" CONFIG_AUTOINJECT "=/a/lib64/release/libdynamorio.so\n");
}

FUZZ_TARGET(configuration, .prepare = make_folder, .run = run_configuration, .make_seeds = seed_configuration,
	    .most_bytes = 2400, .short_runs = 800);

static void run_tool_file(struct cursor input)
{
	struct error err;
	write_whole("fuzzed.drrun64", input.next, input.left);
	scoped_words words = { 0 };
	scoped_tool tool;
	if (tool_read(&tool, ".", "fuzzed", "/root folder", &words, &err))
		EXPECT(options_parse(&(struct runtime_options){ 0 }, &words, &err));
}

static void seed_tool_file(void)
{
	add_text_seed("CLIENT32_ABS=a\nCLIENT64_REL=b\nDR_OP=-stack_size\nDR_OP=1M\nTOOL_OP=a "
		      "b\nUSER_NOTICE=hello\n");
}

FUZZ_TARGET(tool_file, .run = run_tool_file, .make_seeds = seed_tool_file, .most_bytes = 512,
	    .short_runs = 1000);

static const struct kept_file kept = { AT_FDCWD, "kept", "a key", 5 };

// The frame of -persist's files and of saved plans. Only what its writer would make is accepted.
static void run_kept_file(struct cursor input)
{
	write_whole(kept.name, input.next, input.left);
	size_t size;
	scoped_memory void *content = kept_file_read(&kept, &size);
	if (!content)
		return;
	EXPECT(unlink(kept.name) == 0);
	kept_file_write(&kept, content, size);
	file_bytes again = read_whole(kept.name);
	EXPECT(again.count == input.left && memcmp(again.items, input.next, input.left) == 0);
	vector_free(&again);
}

static void seed_kept_file(void)
{
	kept_file_write(&kept, "content", 7);
	add_file_seed(kept.name);
}

FUZZ_TARGET(kept_file, .run = run_kept_file, .make_seeds = seed_kept_file, .most_bytes = 64,
	    .short_runs = 500);

static void run_coverage_log(struct cursor input)
{
	coverage modules = { 0 };
	coverage_add_log(&modules, input_path(input), &(struct error){ 0 });
	coverage_free(&modules);
}

static void seed_coverage_log(void)
{
#define LOG_START                                                                                           \
	"DRCOV VERSION: 3\nDRCOV FLAVOR: drcov\nModule Table: version 5, count 2\nColumns: id, and so on\n" \
	"0, 0, 0x1000, 0x2000, 0x0, 0, 0x0,  /a\n1, 0, 0x2000, 0x3000, 0x0, 1000, 0x0,  /a\nBB Table: 1 "   \
	"bbs\n"
	add_text_seed(LOG_START "module id, start, size:\nmodule[  1]: 0x10,  12\n");
	add_seed(LOG_START "\20\0\0\0\14\0\1", sizeof(LOG_START) + 7);
}

FUZZ_TARGET(coverage_log, .run = run_coverage_log, .make_seeds = seed_coverage_log, .most_bytes = 512,
	    .short_runs = 2000);
