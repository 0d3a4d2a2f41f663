// drrun -t drcov
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"
#include "client/tools/drcov/lcov.h"
#include "drcovlib.h"
#include "drx.h"

enum { FAILED = 125, NUDGE_TO_WRITE = 1, PATIENCE_MS = 5000 };

static bool wants_lcov;
static client_id_t own_id;

static void complain(const char *what, const char *subject)
{
	scoped_memory char *printable = text_printable(subject, "");
	dr_fprintf(STDERR, "drcov: %s%s\n", what, printable);
}

static void write_lcov(const char *log)
{
	struct error err;
	coverage modules = { 0 };
	struct path_filter all = { 0 };
	scoped_memory char *path = text_format("%.*s.info", (int)(strlen(log) - strlen(".log")), log);
	if (!coverage_add_log(&modules, log, &err) || !coverage_write_lcov(&modules, all, all, path, &err))
		complain("", err.message);
	coverage_free(&modules);
}

static void on_exit_event(void)
{
	const char *path = "";
	drcovlib_logfile(NULL, &path);
	scoped_memory char *log = text_copy(path);
	if (drcovlib_exit() != DRCOVLIB_SUCCESS)
		complain("cannot write ", log);
	else if (wants_lcov)
		write_lcov(log);
}

// A process that SIGKILL ends writes no log, so one that runs this tool is asked for it first.
static bool on_kill(process_id_t pid, int exit_code)
{
	(void)exit_code;
	dr_nudge_client_ex(pid, own_id, NUDGE_TO_WRITE, PATIENCE_MS);
	return false;
}

static void on_nudge(void *drcontext, uint64 argument)
{
	(void)drcontext;
	if (argument == NUDGE_TO_WRITE)
		drcovlib_dump(NULL);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	drcovlib_options_t options = { .struct_size = sizeof(options) };
	bool softens_kills = false, is_verbose = false;
	for (int i = 1; i < argc; i++) {
		const char *word = argv[i];
		if (!strcmp(word, "-dump_text") || !strcmp(word, "-dump_binary")) {
			options.flags = strcmp(word, "-dump_text") ? 0 : DRCOVLIB_DUMP_AS_TEXT;
		} else if (!strcmp(word, "-nudge_kills") || !strcmp(word, "-no_nudge_kills")) {
			softens_kills = !strcmp(word, "-nudge_kills");
		} else if (!strcmp(word, "-lcov")) {
			wants_lcov = true;
		} else if (!strcmp(word, "-logdir") && i + 1 < argc) {
			options.logdir = argv[++i];
		} else if (!strcmp(word, "-logprefix") && i + 1 < argc) {
			options.logprefix = argv[++i];
		} else if (!strcmp(word, "-verbose") && i + 1 < argc) {
			is_verbose = strcmp(argv[++i], "0") != 0;
		} else {
			complain("cannot use ", word);
			complain("the options are ", "-dump_text, -dump_binary, -lcov, -logdir FOLDER, "
						     "-logprefix NAME, -[no_]nudge_kills and -verbose N");
			dr_abort_with_code(FAILED);
		}
	}
	const char *path;
	if (drcovlib_init(&options) != DRCOVLIB_SUCCESS) {
		complain("cannot create a log in ",
			 options.logdir ? options.logdir : "the current folder; -logdir names another");
		dr_abort_with_code(FAILED);
	}
	if (is_verbose && drcovlib_logfile(NULL, &path) == DRCOVLIB_SUCCESS)
		complain("writing ", path);
	own_id = id;
	dr_register_exit_event(on_exit_event);
	if (softens_kills) {
		drx_register_soft_kills(on_kill);
		dr_register_nudge_event(on_nudge, id);
	}
}
