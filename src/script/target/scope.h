// Resolves probe points to sites, and finds what a name means at a site.
#pragma once

#include "script/tree/compiler.h"
#include "symbols/debug/debug.h"

// A module and its debug information.
struct image {
	struct module *module;
	struct debug *debug;
};

// Where a handler runs, for its variables.
struct scope {
	const struct image *image;     // NULL if the module is not known
	const struct debug_site *site; // NULL without debug information
	const char *lack;              // why there is none
	const struct debug_mark *mark; // or NULL
	const struct watch *watch;     // or NULL
	bool has_no_function;          // whatever debug information there is
	bool is_plt;
	bool is_undescribed; // a function without debug information, in a module that has some
	const char *text;    // of the site, or NULL for a point that is matched by name
};

struct variable_list {
	const struct debug_variable *items;
	size_t count;
};

// images.c
const struct image *image_of(struct compiler *compiler, struct module *module);
// Replaces the compiler's list of what was found. See `module_finder`.
bool find_images(struct compiler *compiler, const char *module, const char *library, bool is_needed,
		 struct error *err);
void close_images(struct compiler *compiler);

// resolve.c: replaces each point that needs it with one for each of its sites.
void resolve_points(struct compiler *compiler);

// variables.c

// A mark's or a PLT stub's arguments, or else the parameters and locals.
bool scope_variables(struct compiler *compiler, const struct scope *scope, struct variable_list *list_ret,
		     struct error *err);
// NULL if there is none with the name. At a mark it also looks among the function's own.
const struct debug_variable *scope_find(struct compiler *compiler, const struct scope *scope,
					const char *name);
// Whether a local outlives its function's calls.
bool is_static(const struct debug_variable *variable);
bool scope_result(const struct scope *scope, struct debug_value *value_ret, struct error *err);
// "$NAME:TYPE" for each that is available, between spaces.
const char *scope_describe(struct compiler *compiler, const struct scope *scope, bool at_return);

// watch.c

// By debug information, or else by symbol.
bool find_watched_global(const struct image *image, const char *name, struct debug_value *value,
			 struct error *err);
// Whether the module has the variables that a watch names.
bool watch_fits(struct compiler *compiler, const struct watch *watch, const struct image *image,
		struct error *err);
