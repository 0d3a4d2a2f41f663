// Merges drcov's logs into one file of lcov's.
#include <dirent.h>
#include <fnmatch.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "client/tools/drcov/lcov.h"

static const char usage[] =
	"usage: drcov2lcov [OPTION...]\n"
	"  -input FILE             a log; may be repeated\n"
	"  -dir FOLDER             all *.proc.log there; may be repeated; the default is .\n"
	"  -output FILE            the default is coverage.info\n"
	"  -mod_filter TEXT        only modules with this in their paths\n"
	"  -mod_skip_filter TEXT   no modules with this\n"
	"  -src_filter TEXT        only source files with this in their paths\n"
	"  -src_skip_filter TEXT   no source files with this\n";

static int is_log(const struct dirent *entry)
{
	return !fnmatch("*.proc.log", entry->d_name, 0);
}

static void complain(const struct error *err)
{
	scoped_memory char *printable = text_printable(err->message, "");
	fprintf(stderr, "drcov2lcov: %s\n", printable);
}

// One bad log, as a killed process leaves, does not spoil the rest.
static bool add_folder(coverage *modules, const char *folder, struct error *err)
{
	scoped_memory struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_log, alphasort), added = 0;
	if (count < 0)
		return fail_os(err, "cannot read %s", folder);
	for (int i = 0; i < count; i++) {
		scoped_memory char *path = text_format("%s/%s", folder, entries[i]->d_name);
		if (coverage_add_log(modules, path, err))
			added++;
		else
			complain(err);
		free(entries[i]);
	}
	return added || fail(err, "%s has no logs: `drrun -t drcov -- PROGRAM` writes one", folder);
}

static bool convert(coverage *modules, char **words, struct error *err)
{
	struct path_filter module_filter = { 0 }, source_filter = { 0 };
	const char *output = "coverage.info", *input = NULL, *folder = NULL;
	const struct {
		const char *name, **value;
	} options[] = {
		{ "-input", &input },
		{ "-dir", &folder },
		{ "-output", &output },
		{ "-mod_filter", &module_filter.wanted },
		{ "-mod_skip_filter", &module_filter.unwanted },
		{ "-src_filter", &source_filter.wanted },
		{ "-src_skip_filter", &source_filter.unwanted },
	};
	for (; *words; words += 2) {
		size_t i = 0;
		while (i < COUNT(options) && strcmp(options[i].name, words[0]) != 0)
			i++;
		if (i == COUNT(options))
			return fail(err, "unknown option %s: see -help", words[0]);
		if (!(*options[i].value = words[1]))
			return fail(err, "%s needs a value", words[0]);
		if ((options[i].value == &input && !coverage_add_log(modules, input, err)) ||
		    (options[i].value == &folder && !add_folder(modules, folder, err)))
			return false;
	}
	return (input || folder || add_folder(modules, ".", err)) &&
	       coverage_write_lcov(modules, module_filter, source_filter, output, err);
}

int main(int argc, char **argv)
{
	if (argc == 2 && (!strcmp(argv[1], "-help") || !strcmp(argv[1], "--help") || !strcmp(argv[1], "-h")))
		return fputs(usage, stdout) < 0;
	struct error err;
	coverage modules = { 0 };
	bool is_done = convert(&modules, argv + 1, &err);
	if (!is_done)
		complain(&err);
	coverage_free(&modules);
	return !is_done;
}
