#include "cli/common/reading.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/scoped.h"
#include "trace/report/caveats.h"

const char choice_usage[] =
	"\n"
	"FILE is " DEFAULT_TRACE " unless given. To choose a part of it:\n"
	"  -t, --thread ID|NAME     only this thread; may be repeated\n"
	"      --process PID        only this process\n"
	"  -f, --function PATTERN   only calls of this function, and the calls within them; may be repeated\n"
	"  -d, --depth N            only the outermost N levels of calls\n"
	"      --from TIME          since the trace's start, as in 1.5s, 20ms, 300us or 40ns\n"
	"      --to TIME\n";

static bool stop_with(struct reading *reading, int status)
{
	reading->status = status;
	return false;
}

bool parse_positive(const char *option, const char *text, uint32_t *number_ret, struct error *err)
{
	char *end;
	long number = strtol(text, &end, 10);
	*number_ret = (uint32_t)number;
	return (!*end && number > 0 && number <= INT_MAX) ||
	       fail(err, "%s takes a number from 1 to %d, not \"%s\"", option, INT_MAX, text);
}

bool reading_take_option(struct reading *reading, int option, struct error *err)
{
	struct choice *choice = &reading->choice;
	switch (option) {
	case 'o':
		reading->output_path = optarg;
		return true;
	case 't':
		return vector_push(&choice->threads, optarg);
	case 'f':
		return vector_push(&choice->functions, optarg);
	case 'd':
		return parse_positive("--depth", optarg, &choice->most_depth, err);
	case OPTION_PROCESS:
		return parse_pid(optarg, &choice->pid, err);
	case OPTION_FROM:
		return parse_duration("--from", optarg, &choice->from_ns, err);
	default: // OPTION_TO
		return parse_duration("--to", optarg, &choice->to_ns, err) &&
		       (choice->to_ns || fail(err, "--to must be later than the trace's start"));
	}
}

static void warn_about(void *path, const char *phrase)
{
	scoped_memory char *line = text_format("warning: %s: %s", (const char *)path, phrase);
	print_line(line);
}

static bool open_part(struct reading *reading, size_t index, const char *path)
{
	struct trace_part *part = &reading->parts[index];
	struct error err;
	reading->paths[index] = path;
	if (!(part->trace = trace_open(path, &err)))
		return stop_with(reading, print_error(&err));
	each_caveat(part->trace, warn_about, (void *)path);
	if (choice_resolve(&reading->choice, part->trace, &part->filter, &err))
		return true;
	fail_within(&err, "%s", path);
	return stop_with(reading, print_error(&err));
}

bool reading_open(struct reading *reading, int count, char **arguments)
{
	if (optind < count - 1)
		return stop_with(reading, print_misuse(reading->command, "give one trace file"));
	if (reading->choice.to_ns && reading->choice.to_ns < reading->choice.from_ns)
		return stop_with(reading, print_misuse(reading->command, "--to is earlier than --from"));
	return open_part(reading, 0, optind < count ? arguments[optind] : DEFAULT_TRACE);
}

bool reading_open_second(struct reading *reading, const char *path)
{
	return open_part(reading, 1, path);
}

static char draft_to_remove[PATH_MAX];

// Also runs at exit, for running out of memory.
static void remove_draft(void)
{
	if (*draft_to_remove)
		unlink(draft_to_remove);
}

static void remove_draft_and_end(int number)
{
	remove_draft();
	signal(number, SIG_DFL);
	raise(number);
}

bool reading_open_output(struct reading *reading)
{
	static const int endings[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU };
	sigset_t all, before;
	sigfillset(&all);
	// A pipe may wait for its reader, and must be left interruptible meanwhile. It has no draft.
	struct stat old;
	bool may_wait =
		reading->output_path && stat(reading->output_path, &old) == 0 && !S_ISREG(old.st_mode);
	sigprocmask(SIG_BLOCK, may_wait ? NULL : &all, &before);
	struct error err;
	bool ok = destination_open(&reading->output, reading->output_path, reading->paths, &err);
	if (ok && reading->output.draft) {
		snprintf(draft_to_remove, sizeof(draft_to_remove), "%s", reading->output.draft);
		atexit(remove_draft);
		for (size_t i = 0; i < COUNT(endings); i++)
			if (signal(endings[i], remove_draft_and_end) == SIG_IGN)
				signal(endings[i], SIG_IGN);
	}
	sigprocmask(SIG_SETMASK, &before, NULL);
	// These then make a write fail.
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	return ok || stop_with(reading, print_error(&err));
}

int reading_finish(struct reading *reading, bool is_written, struct error *err)
{
	bool ok = is_written && destination_commit(&reading->output, err);
	destination_discard(&reading->output);
	*draft_to_remove = 0;
	// The reader of a closed pipe has had all that it wanted.
	return ok || err->number == EPIPE ? 0 : print_error(err);
}

void reading_free(struct reading *reading)
{
	for (size_t i = 0; i < COUNT(reading->parts); i++) {
		walk_filter_free(&reading->parts[i].filter);
		trace_close(reading->parts[i].trace);
	}
	choice_free(&reading->choice);
}
