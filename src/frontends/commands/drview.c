#include <fcntl.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "frontends/commands/messages.h"
#include "frontends/hosted.h"
#include "process/mappings.h"

static const char usage[] = "usage: drview [-listdr | -listall | -pid PID | -exe NAME] [-nopid] [-cmdline] "
			    "[-showdlls] [-out FILE]\n"
			    "\n"
			    "Says which processes have clients inside.\n"
			    "\n"
			    "  -listdr     those that have (the default)\n"
			    "  -listall    all processes\n"
			    "  -pid PID    one process\n"
			    "  -exe NAME   the processes of a program\n"
			    "  -nopid      leave out the process ids\n"
			    "  -cmdline    add each one's arguments\n"
			    "  -showdlls   add the files that each one runs code from\n"
			    "  -out FILE   write there\n"
			    "  -v          print the version\n";

struct view {
	pid_t pid;
	const char *name;
	bool shows_native, hides_pid, shows_arguments, shows_files;
};

static void print_line(const char *before, const char *text)
{
	scoped_memory char *printable = text_printable(text, "");
	printf("%s%s\n", before, printable);
}

static void print_arguments(pid_t pid)
{
	char text[4096] = "";
	scoped_fd fd = proc_open(pid, "cmdline", O_RDONLY);
	ssize_t size = read(fd, text, sizeof(text) - 1);
	for (ssize_t i = 0; i < size - 1; i++)
		text[i] = text[i] ?: ' ';
	print_line("\tCmdline: ", text);
}

static void print_files(pid_t pid)
{
	scoped_mappings mappings = { 0 };
	struct error ignored;
	proc_mappings(pid, &mappings, &ignored);
	const char *last = "";
	vector_each(mapping, &mappings) {
		if (mapping->is_executable && *mapping->path == '/' && strcmp(mapping->path, last) != 0) {
			last = mapping->path;
			print_line("\t", last);
		}
	}
}

static bool print_process(const struct view *view, pid_t pid)
{
	struct host_facts facts;
	bool has_host = host_describe(pid, &facts);
	if (!(has_host || view->shows_native) || (view->name && !process_goes_by(pid, view->name)))
		return false;
	scoped_memory char *name = process_name(pid);
	if (!name)
		return false;
	scoped_memory char *path = proc_link(live_thread(pid), "exe");
	scoped_memory char *state = has_host ? text_format("running Stylet (%s: %s)", facts.engine,
							   *facts.clients ? facts.clients : "no client")
					     : text_copy(path ? "running natively" : "cannot be looked at");
	scoped_memory char *line = text_format("Process %s, %s", name, state);
	if (!view->hides_pid)
		printf("PID %d, ", pid);
	print_line("", line);
	if (view->shows_arguments)
		print_arguments(pid);
	if (view->shows_files)
		print_files(pid);
	return true;
}

static struct view read_view(int count, char **arguments)
{
	struct view view = { 0 };
	struct error err;
	for (int i = 1; i < count; i++) {
		const char *flag = arguments[i];
		if (strcmp(flag, "-help") == 0 || strcmp(flag, "--help") == 0) {
			fputs(usage, stdout);
			quit_after_printing(0);
		} else if (strcmp(flag, "-v") == 0) {
			quit_with_version();
		} else if (strcmp(flag, "-listdr") == 0 || strcmp(flag, "-listall") == 0) {
			view.shows_native = strcmp(flag, "-listall") == 0;
		} else if (strcmp(flag, "-nopid") == 0) {
			view.hides_pid = true;
		} else if (strcmp(flag, "-cmdline") == 0) {
			view.shows_arguments = true;
		} else if (strcmp(flag, "-showdlls") == 0) {
			view.shows_files = true;
		} else if (strcmp(flag, "-pid") == 0 && i + 1 < count) {
			view.pid = pid_argument(flag, arguments[++i]);
		} else if (strcmp(flag, "-exe") == 0 && i + 1 < count) {
			view.name = arguments[++i];
		} else if (strcmp(flag, "-out") != 0 || i + 1 == count) {
			quit_with_misuse("%s is no flag on Linux, or lacks its value", flag);
		} else if (!freopen(arguments[++i], "w", stdout)) {
			fail_os(&err, "cannot write %s", arguments[i]);
			quit_with_error(&err);
		}
	}
	view.shows_native |= view.pid || view.name;
	return view;
}

int main(int count, char **arguments)
{
	struct view view = read_view(count, arguments);
	struct error err;
	pid_list processes = { 0 };
	if (view.pid)
		vector_push(&processes, view.pid);
	else if (!proc_processes(&processes) && !fail_os(&err, "cannot read /proc"))
		quit_with_error(&err);
	size_t shown = 0;
	vector_each(pid, &processes)
		shown += print_process(&view, *pid);
	vector_free(&processes);
	if (!shown && (view.pid || view.name) && !fail(&err, "there is no such process"))
		quit_with_error(&err);
	quit_after_printing(0);
}
