// What a name refers to, and that each global is used in one way only.
#include "script/check/checker.h"

static struct variable *find_variable(const struct checker *checker, const struct name *name)
{
	if (name->local && name->local->owner == checker->routine)
		return name->local;
	return name->global[checker->routine->origin];
}

static void offer_globals(const struct checker *checker, struct suggestion *suggestion)
{
	vector_each(global, &checker->compiler->globals)
		if ((*global)->origin == checker->routine->origin)
			suggestion_offer(suggestion, (*global)->name->text);
}

static void resolve_global(struct checker *checker, struct node *node, const char *role)
{
	struct compiler *compiler = checker->compiler;
	const char *name = node->name->text;
	node->variable = find_variable(checker, node->name);
	if (node->variable && !node->variable->owner)
		return;
	struct suggestion suggestion = { .wanted = name };
	offer_globals(checker, &suggestion);
	compile_error(compiler, node->place, "'%s' is used as %s, so it must be global%s", name, role,
		      suggestion.best && !node->variable
			      ? did_you_mean(compiler, &suggestion)
			      : pool_format(compiler, "; declare it with 'global %s'", name));
}

static void resolve(struct checker *checker, struct node *node)
{
	struct routine *routine = checker->routine;
	node->variable = find_variable(checker, node->name);
	if (!node->variable) {
		node->variable =
			pool_new(checker->compiler, struct variable, .name = node->name, .place = node->place,
				 .owner = routine, .index = (uint32_t)routine->locals.count);
		node->name->local = node->variable;
		pool_push(checker->compiler, &routine->locals, node->variable);
	}
	if (node->variable->owner && checker->unit == &routine->at_entry)
		compile_error(checker->compiler, node->place,
			      "@entry is evaluated when the function is entered, where the local '%s' does "
			      "not exist",
			      node->name->text);
}

static void record_access(struct checker *checker, struct node *node, enum access access)
{
	struct variable *variable = node->variable;
	bool writes = access & (ACCESS_WRITE | ACCESS_ACCUMULATE);
	node->type = &variable->type;
	variable->assignments += writes;
	if (variable->owner) {
		variable->is_assigned |= writes;
		variable->is_changed |= writes;
		if (!variable->first_read && access & ACCESS_READ)
			variable->first_read = node->place;
		return;
	}
	if (writes && variable->walks && checker->unit == &checker->routine->unit)
		compile_error(checker->compiler, node->place,
			      "'%s' cannot be changed inside a foreach over it; note the keys and change it "
			      "afterwards",
			      node->name->text);
	pool_push(checker->compiler, &checker->unit->uses, (struct global_use){ variable, access });
}

// Notes one of two uses that exclude each other.
static void use_as(struct checker *checker, const struct variable *variable, uint32_t place, uint32_t *use,
		   uint32_t other_use, const char *complaint)
{
	if (other_use)
		compile_error(checker->compiler, place, "'%s' %s (see %s)", variable->name->text, complaint,
			      position_text(checker->compiler, other_use));
	if (!*use)
		*use = place;
}

void use_as_value(struct checker *checker, struct variable *variable, uint32_t place)
{
	use_as(checker, variable, place, &variable->as_value, variable->as_aggregate,
	       "is an aggregate: feed it with <<< and read it with @count, @sum, @avg and the like");
}

void use_as_aggregate(struct checker *checker, struct variable *variable, uint32_t place)
{
	use_as(checker, variable, place, &variable->as_aggregate, variable->as_value,
	       "holds plain values, so it cannot be an aggregate");
}

static void use_as_scalar(struct checker *checker, struct node *node, enum access access)
{
	struct variable *variable = node->variable;
	use_as(checker, variable, node->place, &variable->as_scalar, variable->as_array,
	       "is an array, so it needs keys here");
	record_access(checker, node, access);
}

void check_slice(struct checker *checker, struct node *node, size_t key_count, enum access access)
{
	struct compiler *compiler = checker->compiler;
	resolve_global(checker, node, "an array");
	struct variable *array = node->variable;
	use_as(checker, array, node->place, &array->as_array, array->as_scalar, "is not an array");
	if (key_count > ARRAY_MOST_KEYS)
		compile_error(compiler, node->place,
			      "an array can have at most %d keys; join some into a string", ARRAY_MOST_KEYS);
	if (!array->key_count) {
		array->key_count = (uint32_t)key_count;
		array->keys = pool_allocate(compiler, key_count * sizeof(*array->keys));
		array->key_names = pool_allocate(compiler, key_count * sizeof(struct name *));
		array->as_array = node->place;
	}
	if (key_count != array->key_count)
		compile_error(compiler, node->place, "'%s' has %u key%s (see %s), not %zu", node->name->text,
			      array->key_count, array->key_count == 1 ? "" : "s",
			      position_text(compiler, array->as_array), key_count);
	for (size_t i = 0; i < node->list.count; i++) {
		struct node *key = node->list.items[i];
		if (key->kind == NODE_WILDCARD)
			continue;
		check_value(checker, key);
		unify(checker, key, &array->keys[i]);
		bool is_named = key->kind == NODE_VARIABLE || (key->kind == NODE_CALL && !key->list.count);
		if (is_named && access != ACCESS_READ && !array->key_names[i])
			array->key_names[i] = key->name;
	}
	record_access(checker, node, access);
}

static void check_element(struct checker *checker, struct node *node, enum access access)
{
	vector_each(key, &node->list)
		if ((*key)->kind == NODE_WILDCARD)
			compile_error(checker->compiler, (*key)->place,
				      "'*' stands for any key only in foreach, delete and 'in'");
	check_slice(checker, node, node->list.count, access);
}

void check_reference(struct checker *checker, struct node *node, enum access access)
{
	if (node->kind == NODE_ELEMENT) {
		check_element(checker, node, access);
	} else {
		resolve(checker, node);
		use_as_scalar(checker, node, access);
	}
	use_as_value(checker, node->variable, node->place);
}

void check_aggregate(struct checker *checker, struct node *node, enum access access)
{
	if (node->kind == NODE_ELEMENT) {
		check_element(checker, node, access);
	} else {
		resolve_global(checker, node, "an aggregate");
		use_as_scalar(checker, node, access);
	}
	use_as_aggregate(checker, node->variable, node->place);
}

void check_whole(struct checker *checker, struct node *node, enum access access)
{
	resolve(checker, node);
	// Deleting a misspelt global must not pass for assigning a local.
	record_access(checker, node, node->variable->owner ? ACCESS_READ : access);
	node->variable->is_changed = true;
}

void warn_of_unassigned(struct checker *checker)
{
	struct compiler *compiler = checker->compiler;
	const struct routine *routine = checker->routine;
	for (size_t i = routine->parameter_count; i < routine->locals.count; i++) {
		const struct variable *local = routine->locals.items[i];
		if (local->is_assigned || compiler->script->warnings.count > MOST_WARNINGS)
			continue;
		struct suggestion suggestion = { .wanted = local->name->text };
		vector_each(other, &routine->locals)
			if ((*other)->is_assigned || (*other)->index < routine->parameter_count)
				suggestion_offer(&suggestion, (*other)->name->text);
		offer_globals(checker, &suggestion);
		compile_warning(compiler, local->first_read, "local variable '%s' is never assigned%s",
				local->name->text, did_you_mean(compiler, &suggestion));
	}
}
