#include "cli/common/running.h"

void running_begin(struct running *running)
{
	clock_begin(&running->clock);
	running->run = (struct run_options){ .source = &running->script,
					     .clock = &running->clock,
					     .warn = print_line,
					     .inform = print_on_terminal,
					     .complain = print_lines };
}

bool running_take_option(struct running *running, int option, struct error *err)
{
	switch (option) {
	case 'p':
	case 'x':
		return parse_pid(optarg, &running->run.pid, err);
	case 'o':
		running->run.output_path = optarg;
		return true;
	case 'T':
		return parse_seconds(optarg, &running->run.time_limit_ns, err);
	case 'G':
		return vector_push(&running->script.assignments, optarg);
	case 'D':
		return vector_push(&running->script.limits, optarg);
	case OPTION_SLOW_WATCH:
		return running->script.watches_pages = true;
	default: // OPTION_ALLOW_SECCOMP
		return running->run.allow_seccomp = true;
	}
}

bool running_take_command(struct running *running, int count, char **arguments, struct error *err)
{
	running->run.command = optind < count ? arguments + optind : NULL;
	return !running->run.command != !running->run.pid ||
	       fail(err, "give either a command after --, or -p PID");
}

void running_free(struct running *running)
{
	vector_free(&running->script.arguments);
	vector_free(&running->script.assignments);
	vector_free(&running->script.limits);
	vector_free(&running->script.folders);
}
