#include "base/scoped.h"
#include "cli/commands.h"
#include "cli/common/reading.h"
#include "trace/html/html.h"

static const char usage[] =
	"usage: stylet report [OPTION...] [FILE]\n"
	"\n"
	"Shows each function's calls, its total time (recursion counts once) and its self time.\n"
	"\n"
	"example: stylet report -n 20 --sort total\n"
	"\n"
	"      --format FORMAT      text (the default), csv, json, or html for a page with a flame graph\n"
	"      --json               short for --format json\n"
	"  -o, --output FILE        instead of standard output; a name in .html, .csv or .json sets the "
	"format\n"
	"  -s, --sort COLUMN        self (the default), total, calls, longest, function or module\n"
	"  -r, --reverse            in the opposite order\n"
	"  -n, --top N              only the first N lines\n"
	"      --by-thread          a table for each thread\n"
	"      --callers PATTERN    the functions that called this one\n"
	"      --callees PATTERN    the functions that this one called\n"
	"      --compare BASE       what changed since the trace BASE, the largest change first\n";

enum { OPTION_BY_THREAD = OPTION_OWN, OPTION_CALLERS, OPTION_CALLEES, OPTION_COMPARE };

struct request {
	struct reading *reading;
	struct report_options options;
	const char *format;
	const char *sort, *pattern, *base_path; // or NULL
};

static bool take_option(void *user, int option, struct error *err)
{
	struct request *request = user;
	struct report_options *options = &request->options;
	switch (option) {
	case OPTION_FORMAT:
	case OPTION_JSON:
		request->format = optarg ?: "json";
		return true;
	case 's':
		request->sort = optarg;
		return true;
	case 'r':
		return options->style.is_reversed = true;
	case 'n':
		return parse_positive("--top", optarg, &options->style.top, err);
	case OPTION_BY_THREAD:
		return options->by_thread = true;
	case OPTION_CALLERS:
	case OPTION_CALLEES:
		if (request->pattern)
			return fail(err, "give only one of --callers and --callees");
		options->view = option == OPTION_CALLERS ? PROFILE_CALLERS : PROFILE_CALLEES;
		request->pattern = optarg;
		return true;
	case OPTION_COMPARE:
		request->base_path = optarg;
		return true;
	default:
		return reading_take_option(request->reading, option, err);
	}
}

static const char *format_of_file(const char *path)
{
	const char *dot = path ? strrchr(path, '.') : NULL;
	return dot && (strcmp(dot, ".html") == 0 || strcmp(dot, ".csv") == 0 || strcmp(dot, ".json") == 0)
		       ? dot + 1
		       : "text";
}

static bool is_html(const struct request *request)
{
	return strcmp(request->format, "html") == 0;
}

static bool settle_options(struct request *request, const struct choice *choice, struct error *err)
{
	struct table_style *style = &request->options.style;
	bool is_split = request->options.by_thread || request->pattern;
	style->format = strcmp(request->format, "csv") == 0    ? TABLE_CSV
			: strcmp(request->format, "json") == 0 ? TABLE_JSON
							       : TABLE_TEXT;
	if (style->format == TABLE_TEXT && !is_html(request) && strcmp(request->format, "text") != 0)
		return fail(err, "--format must be text, csv, json or html; `stylet export` has others");
	if (is_html(request) && (is_split || request->base_path || request->sort || style->top ||
				 style->is_reversed || !choice_is_everything(choice)))
		return fail(err, "the page shows the whole trace, and takes no option but -o");
	if (request->base_path && is_split)
		return fail(err, "--compare cannot be combined with --by-thread, --callers or --callees");
	if (!parse_column(request->sort      ? request->sort
			  : request->pattern ? "total"
					     : "self",
			  &style->sort, err))
		return false;
	return !request->base_path || style->sort != COLUMN_LONGEST || style->format != TABLE_TEXT ||
	       fail(err, "a comparison has the column \"longest\" only as csv or json");
}

static bool write_report(struct request *request, const struct reading *reading, struct error *err)
{
	const struct trace_part *part = &reading->parts[0];
	FILE *file = reading->output.file;
	if (is_html(request))
		return html_write(part->trace, file, err);
	if (request->base_path)
		return comparison_write(part, &reading->parts[1], &request->options.style, file, err);
	if (!request->pattern)
		return report_write(part, &request->options, file, err);
	scoped_memory bool *chosen = allocate(part->trace->function_count + 1, sizeof(*chosen));
	struct report_options options = request->options;
	options.chosen = chosen;
	return choose_functions(part->trace, request->pattern, chosen, err) &&
	       report_write(part, &options, file, err);
}

int command_report(int count, char **arguments)
{
	static const struct option long_options[] = { READING_OPTIONS,
						      FORMAT_OPTIONS,
						      { "sort", required_argument, NULL, 's' },
						      { "reverse", no_argument, NULL, 'r' },
						      { "top", required_argument, NULL, 'n' },
						      { "by-thread", no_argument, NULL, OPTION_BY_THREAD },
						      { "callers", required_argument, NULL, OPTION_CALLERS },
						      { "callees", required_argument, NULL, OPTION_CALLEES },
						      { "compare", required_argument, NULL, OPTION_COMPARE },
						      { 0 } };
	static const struct syntax syntax = { .usage = usage,
					      .letters = READING_LETTERS "s:rn:",
					      .long_options = long_options,
					      .more_usage = choice_usage,
					      .take = take_option };
	scoped_reading reading = { .command = "report" };
	struct request request = { .reading = &reading };
	struct error err;
	int status = parse_options(&syntax, &request, count, arguments);
	if (status != KEEP_GOING)
		return status;
	request.format = request.format ?: format_of_file(reading.output_path);
	if (!settle_options(&request, &reading.choice, &err))
		return print_misuse("report", "%s", err.message);
	if (!reading_open(&reading, count, arguments) ||
	    (request.base_path && !reading_open_second(&reading, request.base_path)) ||
	    !reading_open_output(&reading))
		return reading.status;
	return reading_finish(&reading, write_report(&request, &reading, &err), &err);
}
