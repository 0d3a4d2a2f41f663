// Which functions of which files a script's probe points stand for.
#pragma once

#include "base/notice.h"
#include "control/select/naming.h"
#include "script/compiled/script.h"

struct point_progress {
	bool is_off; // an earlier point of its list, marked `!`, has matched
	bool has_matched;
	bool was_placed;                // it has matched in a module that a process loaded
	struct module_file *last_tried; // a module that it names, if any has come
};

typedef VECTOR(const char *) name_list;

// Globs that no point matches.
struct exclusions {
	name_list functions, modules;
};

struct selection {
	uint32_t matched_callers;   // a bit for each of the script's `caller_globs`
	struct exclusions excluded; // borrowed
	const struct script *script;
	struct catalog catalog;
	struct module_file *program; // what a bare `process` means, or NULL
	struct point_progress *progress;
	VECTOR(struct cached_matches) matches;
};

// For one that is zeroed, but for its catalog and its program.
void selection_init(struct selection *selection, const struct script *script);
void selection_free(struct selection *selection);

// The files that a point names, as far as can be told before the program runs. `loaded` is NULL, or the
// modules of a running process. See files_named() for `anywhere`.
bool selection_files(struct selection *selection, const struct probe_point *point, const file_list *loaded,
		     bool anywhere, file_list *files, struct error *err);
// Fails, as a compile error, at the first point that is sure to match nothing.
bool selection_check(struct selection *selection, const file_list *loaded, bool anywhere, struct error *err);

// The same for all points at once.
void selection_apply_all(const struct selection *selection, const struct module_file *file,
			 const struct module_file *program, bool *applies);
// What the point matches there. It counts as a match for `!`.
const function_matches *selection_match(struct selection *selection, size_t point, struct module_file *file);
// Starts on the C library, which takes longest, while the program is still being launched.
void selection_get_ahead(struct selection *selection);
// At the end of a run: warns of each point that never matched.
void selection_report(struct selection *selection, notice_sink *sink);
// "no function matches ...", with a suggestion, to be freed. The point must have been tried in a file.
char *describe_no_match(struct selection *selection, size_t index);
