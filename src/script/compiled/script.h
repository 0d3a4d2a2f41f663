// A compiled script, which is probe points and IR, and the options that it is compiled with.
#pragma once

#include "base/error.h"
#include "protocol/triggers.h"
#include "runtime/descriptors.h"
#include "script/compiled/ir.h"

struct module;

typedef VECTOR(struct module *) module_list;

// Appends the files that process(`module`).library(`library`) stands for, as far as can be told now; either
// name may be NULL. Unless `is_needed`, it looks only where that costs nothing. They must outlive the script.
typedef bool module_finder(void *user, const char *module, const char *library, bool is_needed,
			   module_list *found, struct error *err);

struct script_options {
	const char *name; // the file's path, or "<input>"
	const char *text;
	size_t length;
	VECTOR(const char *) arguments;   // $1, @1 and so on
	VECTOR(const char *) assignments; // -G NAME=VALUE
	VECTOR(const char *) limits;      // -D LIMIT=N
	VECTOR(const char *) folders;     // -I DIR
	bool is_built_in;                 // the user has not seen the text, so messages do not point into it
	bool may_change_program;          // -g
	bool watches_pages;               // --slow-watch
	bool exports_globals;             // fills in the script's `exports`
	bool describes_variables;         // resolves every point, and fills in its sites' `variables`
	module_finder *find_modules;      // NULL finds none
	void *finder_user;
};

enum point_kind {
	POINT_BEGIN,
	POINT_END,
	POINT_ERROR,
	POINT_TIMER,
	POINT_ENTRY,
	POINT_RETURN,
	POINT_INSTRUCTION, // before the instruction at a site: a statement, an inlined copy or a mark
	POINT_PROCESS_BEGIN,
	POINT_PROCESS_END,
	POINT_THREAD_BEGIN,
	POINT_THREAD_END,
	POINT_INPUT, // each byte of Stylet's standard input
	POINT_SAMPLE,
	POINT_WATCH, // a variable or a condition
};

// What a point in a process asks for.
enum point_form { FORM_FUNCTION, FORM_INLINE, FORM_STATEMENT, FORM_MARK, FORM_PLT };

// One place in one file. The compiler resolves a point to these where its handler depends on the place, as it
// does through variables; each becomes a point of its own.
struct point_site {
	struct module *module; // from the options' finder; NULL in a point that is matched by name
	uint64_t address;      // in the file; for an entry or a return, of the function or the PLT stub
	uint64_t semaphore;    // a mark's, or 0
	bool is_plt;
	char *name;      // ppfunc()
	char *text;      // pp()
	char *variables; // "$NAME:TYPE" for each, if the options ask for that
	char *lack;      // in its place, why the whole file has none
};

// What a sample point counts, in perf_event_open()'s terms.
struct sample_source {
	uint32_t type;
	uint64_t config;
	uint64_t period; // or the samples in a second
	bool is_frequency;
};

#define NO_HANDLER UINT32_MAX

// `.caller` and `.within`, each with a bit for each of the script's `caller_globs` that must match.
struct point_constraints {
	uint32_t callers, enclosers;
	bool has_condition; // `if (...)`
	bool never_holds;   // as the compiler can tell
};

struct probe_point {
	enum point_kind kind;
	char *text;     // as written, for messages
	uint32_t place; // where it was written
	uint32_t probe; // points of one list share this number
	bool optional;  // `?` or `!`
	bool final;     // `!`: if it matches, the rest of its list is not tried

	int64_t order;       // begin, end, error
	int64_t interval_ns; // timer

	char *module;       // process("MODULE"); NULL for the program itself
	char *library;      // .library("L"), or NULL
	char *function;     // a glob: of functions, marks or PLT stubs; otherwise NULL
	const char *suffix; // "", ".call", ".entry", ".inline", ".return" or ".exit"
	enum point_form form;
	char *provider;   // of a mark: a glob, or NULL
	char *source;     // what follows the `@` in "FUNCTION@FILE:LINES", or NULL
	uint64_t address; // given in place of a name, or 0

	enum trigger_kind trigger;
	struct sample_source sample;
	uint32_t watch_name; // see `struct trigger`
	struct module *watched_module;

	struct point_constraints constraints;
	struct point_site site;

	uint32_t handler;
	uint32_t entry_handler; // fills a return's pouch or locates a watch, or NO_HANDLER
};

static inline bool is_function_point(const struct probe_point *point)
{
	return point->kind == POINT_ENTRY || point->kind == POINT_RETURN;
}

static inline bool is_code_point(const struct probe_point *point)
{
	return is_function_point(point) || point->kind == POINT_INSTRUCTION;
}

static inline bool is_life_point(const struct probe_point *point)
{
	return point->kind == POINT_PROCESS_BEGIN || point->kind == POINT_PROCESS_END ||
	       point->kind == POINT_THREAD_BEGIN || point->kind == POINT_THREAD_END;
}

// The script's triggers are these points, in order.
static inline bool is_trigger_point(const struct probe_point *point)
{
	return point->kind == POINT_SAMPLE || point->kind == POINT_WATCH;
}

// A global that probed threads update in their shards. The controller folds the shards into the global itself
// before each of its handlers that uses it; no handler in a probed process reads it.
struct sharded_global {
	uint32_t shard_offset, global_offset;
	uint32_t bytes;    // 8 for a counter
	bool is_aggregate; // a `struct aggregate`, and behind it 8-byte words that are summed
};

// A global that is shown outside the script, as JSON or as metrics.
struct exported_global {
	char *name;
	char *key_names[ARRAY_MOST_KEYS]; // of what the script gives as each key; or NULL
	// What is no array is described as one row without keys, at `offset`.
	struct array array;
	void *fixed_row; // or NULL. A global that is never written has no place in memory.
	bool only_rises;
};

static inline bool tests_stack(const struct probe_point *point)
{
	return point->constraints.callers || point->constraints.enclosers;
}

void probe_point_free(struct probe_point *point);

struct script {
	struct ir_program program;
	VECTOR(struct probe_point) points; // in the order written
	VECTOR(struct sharded_global) sharded;
	VECTOR(struct exported_global) exports;
	uint32_t lock_count;
	uint32_t backtrace_frames; // MAXBACKTRACE; 0 if the script neither unwinds nor names addresses
	// Run in the controller; NO_HANDLER where there is nothing to do.
	uint32_t initialise;    // sets the globals' first values, before any begin probe
	uint32_t print_globals; // prints those written but never read, after the end probes
	bool runs_commands, switches_files, reads_command_line;
	bool watches_pages, changes_program; // as the options say
	uint32_t watch_slots;                // how many its watches can take
	VECTOR(char *) literal_commands;     // those that system() is given as they stand
	VECTOR(char *) caller_globs;
	VECTOR(char *) warnings;
	struct script_sources *sources;
};

void script_free(struct script *script);

// Whether any handler runs in a probed process.
bool script_probes_processes(const struct script *script);
bool script_has_points(const struct script *script, enum point_kind kind);

// Fails as a compile error does, pointing at a place.
bool script_fail_at(const struct script *script, uint32_t place, struct error *err, const char *format, ...)
	__attribute__((format(printf, 4, 5)));
// "near operator '/' at FILE:LINE:COLUMN", to be freed. The place may come from a probed process.
char *script_describe_place(const struct script *script, uint32_t place);
