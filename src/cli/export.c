#include "trace/export/export.h"

#include <inttypes.h>

#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/reading.h"

static const char usage[] =
	"usage: stylet export --format FORMAT -o OUT [OPTION...] [FILE]\n"
	"\n"
	"Converts a trace for another tool. OUT appears whole or not at all; - is standard output.\n"
	"\n"
	"  chrome      JSON with every call, for ui.perfetto.dev and chrome://tracing\n"
	"  perfetto    the same for ui.perfetto.dev, in a quarter of the bytes\n"
	"  folded      a line for each stack, for flame graph tools\n"
	"  pprof       for `go tool pprof`\n"
	"  callgrind   for KCachegrind and callgrind_annotate\n"
	"  sqlite      a database with a row for each call\n"
	"\n"
	"example: stylet export --format perfetto --to 5ms -o part.pftrace\n";

static const struct format {
	const char *name;
	bool (*write)(struct export_job *job, struct error *err);
	bool is_text;
} formats[] = {
	{ "chrome", export_chrome, true },       { "perfetto", export_perfetto, false },
	{ "folded", export_folded, true },       { "pprof", export_pprof, false },
	{ "callgrind", export_callgrind, true }, { "sqlite", export_sqlite, false },
};

static const struct format *format_named(const char *name)
{
	for (size_t i = 0; name && i < COUNT(formats); i++)
		if (strcmp(name, formats[i].name) == 0)
			return &formats[i];
	return NULL;
}

struct request {
	struct reading *reading;
	const struct format *format;
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	if (option != OPTION_FORMAT)
		return reading_take_option(request->reading, option, err);
	request->format = format_named(optarg);
	return true;
}

int command_export(int count, char **arguments)
{
	static const struct option long_options[] = { READING_OPTIONS,
						      { "format", required_argument, NULL, OPTION_FORMAT },
						      { 0 } };
	static const struct syntax syntax = { .usage = usage,
					      .letters = READING_LETTERS,
					      .long_options = long_options,
					      .more_usage = choice_usage,
					      .take = take_option };
	scoped_reading reading = { .command = "export" };
	struct request request = { .reading = &reading };
	int status = parse_options(&syntax, &request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	const struct format *format = request.format;
	if (!format)
		return print_misuse("export",
				    "--format must be chrome, perfetto, folded, pprof, callgrind or sqlite");
	if (!reading.output_path)
		return print_misuse("export", "name the file to write with -o");
	if (!reading_open(&reading, count, arguments) || !reading_open_output(&reading))
		return reading.status;
	struct export_job job = { .part = reading.parts[0], .output = &reading.output };
	struct error err;
	bool ok = !format->is_text && isatty(fileno(reading.output.file))
			  ? fail(&err, "the %s format is not text; name a file with -o", format->name)
			  : format->write(&job, &err);
	if (ok && job.deeper_calls) {
		scoped_memory char *note =
			text_format("note: stacks are cut at %d frames; %" PRIu64
				    " calls below are summed by function, under \"(deeper calls)\"",
				    EXPORT_MOST_FRAMES, job.deeper_calls);
		print_line(note);
	}
	if (ok && job.deepest > PERFETTO_MOST_LEVELS)
		notice(print_line,
		       "note: calls go %" PRIu64
		       " deep, but Perfetto reads only %d levels rightly; for it, add --depth %d",
		       job.deepest, PERFETTO_MOST_LEVELS, PERFETTO_MOST_LEVELS);
	return reading_finish(&reading, ok, &err);
}
