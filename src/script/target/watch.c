// Finds the variables that a watch names.
#include <errno.h>
#include <string.h>

#include "script/target/scope.h"

bool find_watched_global(const struct image *image, const char *name, struct debug_value *value,
			 struct error *err)
{
	struct error by_symbol = { 0 }, lack;
	if (debug_global(image->debug, NULL, name, value, err))
		return !value->unavailable || debug_symbol_variable(image->debug, name, value, &by_symbol) ||
		       fail(err, "'%s' cannot be watched: %s", name, value->unavailable);
	if (debug_symbol_variable(image->debug, name, value, &by_symbol))
		return true;
	if (by_symbol.number == ENOENT) {
		struct error as_constant = { 0 };
		if (debug_constant(image->debug, name, value, &as_constant))
			return true;
		if (as_constant.number != ENOENT)
			return fail(err, "%s", as_constant.message);
	}
	// Debug information says more about names that are ambiguous.
	if ((by_symbol.number == ENOENT && !strchr(name, '@')) ||
	    (!strchr(name, '@') && !debug_require(image->debug, &lack)))
		*err = by_symbol;
	return false;
}

// What reads as a member may be the rest of a symbol, such as Go's `main.count`.
static bool join_name(struct compiler *compiler, const struct image *image, struct node *variable)
{
	const char *name = variable->target->name;
	struct nodes *steps = &variable->list;
	struct debug_value value;
	struct error ignored;
	for (size_t i = 0; i < steps->count && is_member_step(steps->items[i]); i++) {
		name = pool_format(compiler, "%s.%s", name, steps->items[i]->text);
		if (find_watched_global(image, name, &value, &ignored)) {
			variable->target->name = name;
			*steps = (struct nodes){ steps->items + i + 1, steps->count - i - 1, 0 };
			return true;
		}
	}
	return false;
}

static bool has_variable(struct compiler *compiler, const struct image *image, struct node *term,
			 struct error *err)
{
	struct debug_value value;
	struct node *variable = first_variable(term);
	return !variable || find_watched_global(image, variable->target->name, &value, err) ||
	       join_name(compiler, image, variable);
}

bool watch_fits(struct compiler *compiler, const struct watch *watch, const struct image *image,
		struct error *err)
{
	vector_each(term, &watch->terms)
		if (!has_variable(compiler, image, *term, err))
			return false;
	return has_variable(compiler, image, watch->variable, err);
}
