#include "script/check/checker.h"

static struct type *root_of(struct type *type)
{
	for (; type->parent; type = type->parent)
		if (type->parent->parent)
			type->parent = type->parent->parent;
	return type;
}

enum type_kind type_kind(struct type *type)
{
	return root_of(type)->kind ?: TYPE_LONG;
}

void type_default(struct type *type, enum type_kind kind)
{
	type = root_of(type);
	if (type->kind == TYPE_UNKNOWN)
		type->kind = kind;
}

struct type *type_new(struct checker *checker, enum type_kind kind, uint32_t place)
{
	return pool_new(checker->compiler, struct type, .kind = kind, .place = place);
}

static const char *type_phrase(const struct type *type)
{
	return type->kind == TYPE_STRING ? "a string" : "an integer";
}

// Points at what decided a type, if that is elsewhere in the script.
static const char *decided_at(struct compiler *compiler, const struct type *type, const struct node *node)
{
	const struct place *places = compiler->script->sources->places.items;
	if (type->place == NO_PLACE || type->place == node->place ||
	    places[type->place].source != places[node->place].source)
		return "";
	return pool_format(compiler, " (see %s)", position_text(compiler, type->place));
}

void unify(struct checker *checker, const struct node *node, struct type *wanted)
{
	struct compiler *compiler = checker->compiler;
	struct type *found = root_of(node->type);
	wanted = root_of(wanted);
	if (found == wanted || (found->kind && found->kind == wanted->kind))
		return;
	if (found->kind == TYPE_UNKNOWN && wanted->kind == TYPE_UNKNOWN)
		found->parent = wanted;
	else if (found->kind == TYPE_UNKNOWN || wanted->kind == TYPE_UNKNOWN)
		*(found->kind ? wanted : found) =
			(struct type){ .kind = found->kind ?: wanted->kind, .place = node->place };
	else
		compile_error(compiler, node->place, "type mismatch: expected %s%s, found %s%s",
			      type_phrase(wanted), decided_at(compiler, wanted, node), type_phrase(found),
			      decided_at(compiler, found, node));
}
