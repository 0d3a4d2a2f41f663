// What every pass of one compilation shares.
//
// The first error ends the compilation with a longjmp, so the passes keep everything either in the pool or in
// the `struct script` under construction, and use no scoped resources.
#pragma once

#include <setjmp.h>
#include <stddef.h>

// Needs size_t.
#include <libiberty/hashtab.h>

#include "base/text.h"
#include "script/compiled/script.h"
#include "script/compiled/source.h"
#include "script/tree/tree.h"
#include "symbols/debug/debug.h"

enum {
	MOST_SCRIPT_BYTES = 1 << 20,
	MOST_TOKENS = 1 << 20, // after arguments and macros are expanded
	MOST_DEPTH = 500,      // of nested statements and expressions
	MOST_GLOBALS = 4096,
	MOST_FUNCTIONS = 4096,
	MOST_PARAMETERS = 32,
	MOST_ARRAY_ROWS = 1 << 24,
	MOST_WARNINGS = 20,
};

// What -D can set.
struct limits {
	int64_t string_bytes, array_rows, nesting, backtrace_frames;
	int64_t target_actions, timer_actions, other_actions;
};

struct compiler {
	struct script *script;
	const struct script_options *options;
	const struct builtin *builtins; // ends with one that has no name
	struct limits limits;
	struct error *err;
	jmp_buf on_error;
	struct objalloc *pool;
	htab_t names;

	VECTOR(struct name *) macros;
	size_t included_bytes; // read from -I folders
	bool reads_tapsets;    // SystemTap's own, which come after those
	struct regex *regex;   // room to compile one, or NULL
	VECTOR(struct variable *) globals;
	VECTOR(struct routine *) functions, probes;
	size_t own_functions, own_globals; // those that are not the built-in library's

	VECTOR(const char *) watch_names;            // from 1
	VECTOR(struct watched_piece) watched_pieces; // that are at fixed places

	VECTOR(struct image *) images;
	// The results of the latest search of each kind. They are not in the pool.
	module_list found;
	function_matches matches;
	debug_sites sites;
};

struct compiler *compiler_create(struct script *script, const struct script_options *options,
				 struct error *err);
void compiler_destroy(struct compiler *compiler);

_Noreturn void compile_error(struct compiler *compiler, uint32_t place, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
void compile_warning(struct compiler *compiler, uint32_t place, const char *format, ...)
	__attribute__((format(printf, 3, 4)));
// "; did you mean 'NAME'?", or "".
const char *did_you_mean(struct compiler *compiler, const struct suggestion *suggestion);
// "LINE:COLUMN"
const char *position_text(struct compiler *compiler, uint32_t place);

// The one `struct name` with this spelling.
struct name *intern(struct compiler *compiler, const char *text, size_t length);

// Zeroed memory that lasts as long as the compilation.
void *pool_allocate(struct compiler *compiler, size_t size) __attribute__((returns_nonnull));
char *pool_format(struct compiler *compiler, const char *format, ...)
	__attribute__((format(printf, 2, 3), returns_nonnull));
htab_t pool_table(struct compiler *compiler, size_t size, htab_hash hash, htab_eq equal);
void *pool_grown(struct compiler *compiler, void *items, size_t count, size_t *capacity, size_t size)
	__attribute__((returns_nonnull));

#define pool_new(compiler, type, ...)                                 \
	({                                                            \
		type made_ = { __VA_ARGS__ };                         \
		type *copy_ = pool_allocate(compiler, sizeof(made_)); \
		*copy_ = made_;                                       \
		copy_;                                                \
	})

// vector_push() for a vector whose items are in the pool.
#define pool_push(compiler, vector, ...)                                                        \
	({                                                                                      \
		__typeof__(*(vector)->items) pushed_ = __VA_ARGS__;                             \
		(vector)->items = pool_grown(compiler, (vector)->items, (vector)->count,        \
					     &(vector)->capacity, sizeof(__typeof__(pushed_))); \
		(vector)->items[(vector)->count] = pushed_;                                     \
		&(vector)->items[(vector)->count++];                                            \
	})
