// Lowers $variables, @var and @cast: finds the root, follows the steps, and reads or changes what they reach.
#include <stdio.h>
#include <string.h>

#include "script/lower/object.h"

// A path as far as it has been followed.
struct path {
	struct reach reach;
	const char *text; // for messages
	struct object object;
};

void refuse_value(struct lowering *lowering, uint32_t place, const char *message)
{
	if (lowering->is_unreachable && !lowering->is_testing)
		return;
	if (!lowering->refusal)
		compile_error(lowering->compiler, place, "%s", message);
	if (!lowering->refusal->message)
		*lowering->refusal = (struct refusal){ place, message };
}

// The text follows the path's own.
__attribute__((format(printf, 2, 3))) static void complain(const struct path *path, const char *format, ...)
{
	struct lowering *lowering = path->reach.lowering;
	struct error why;
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(why.message, sizeof(why.message), format, arguments);
	va_end(arguments);
	const char *where = lowering->scope ? lowering->scope->text : NULL;
	refuse_value(lowering, path->reach.node->place,
		     pool_format(lowering->compiler, "%s %s%s%s", path->text, why.message,
				 where ? "\n  in " : "", where ?: ""));
}

#define refuse(...)                    \
	({                             \
		complain(__VA_ARGS__); \
		false;                 \
	})

// Also says what can be had instead.
static bool refuse_root(const struct path *path, const char *why)
{
	const struct lowering *lowering = path->reach.lowering;
	const struct scope *scope = lowering->scope;
	if (scope->has_no_function)
		return refuse(path, "is unavailable: %s; @var(\"NAME\", \"MODULE\") gives a global",
			      scope->lack);
	if (!scope->site && !scope->mark && !scope->is_plt)
		return refuse(path,
			      "is unavailable: %s; long_arg(N) and returnval() need no debug information",
			      scope->lack);
	const char *others = scope_describe(lowering->compiler, scope, lowering->at_return);
	return refuse(path, "is unavailable: %s; %s%.700s", why,
		      *others ? "available here: " : "no variable is available here", others);
}

static bool start_at(struct path *path, const struct image *image, const struct debug_value *value)
{
	path->object = object_of_value(image, value);
	if (value->unavailable && path->reach.node->target->root != ROOT_VARIABLE)
		return refuse(path, "is unavailable: %s", value->unavailable);
	return !value->unavailable || refuse_root(path, value->unavailable);
}

static bool find_result(struct path *path, struct debug_value *value)
{
	const struct lowering *lowering = path->reach.lowering;
	struct error err;
	if (!lowering->at_return)
		return refuse(path, "has a value only in a .return probe, outside @entry");
	return scope_result(lowering->scope, value, &err) || refuse_root(path, err.message);
}

static bool start_at_variable(struct path *path, const char *name)
{
	const struct lowering *lowering = path->reach.lowering;
	const struct scope *scope = lowering->scope;
	struct debug_value value;
	struct variable_list variables;
	struct error err;
	struct reach reach = path->reach;
	if (scope->watch)
		return watch_find_variable(&reach, name, &path->object, &err) ||
		       refuse(path, "is unavailable: %s", err.message);
	if (strcmp(name, "return") == 0)
		return find_result(path, &value) && start_at(path, scope->image, &value);
	const struct debug_variable *variable = scope_find(lowering->compiler, scope, name);
	if (variable && lowering->at_return && !is_static(variable))
		return refuse(path, "is gone when the function returns, so it cannot be changed there");
	if (variable)
		return start_at(path, scope->image, &variable->value);
	// Where the locals are not known, one of them could be hiding the global.
	if (!scope_variables(lowering->compiler, scope, &variables, &err))
		return refuse_root(path, err.message);
	if (!debug_global(scope->image->debug, scope->site, name, &value, &err))
		return refuse_root(path, "no parameter, local or global has this name");
	return start_at(path, scope->image, &value);
}

// Finds the variable of a @var, or the type of a @cast.
static bool look_up(const struct target *target, const struct image *image, const struct debug_site *near,
		    struct debug_value *value, struct error *err)
{
	*value = (struct debug_value){ 0 };
	if (target->root == ROOT_GLOBAL)
		return debug_global(image->debug, near, target->name, value, err);
	if (!debug_find_type(image->debug, near, target->name, &value->type, err))
		return false;
	if (!strchr(target->name, '*'))
		value->type = debug_pointer_to(image->debug, value->type);
	return true;
}

// The first of the modules, between colons, that has the name.
static const struct image *look_in_modules(struct compiler *compiler, struct target *target,
					   struct debug_value *value, struct error *err)
{
	if (target->image)
		return look_up(target, target->image, NULL, value, err) ? target->image : NULL;
	for (char *rest = pool_format(compiler, "%s", target->module), *name; (name = strsep(&rest, ":"));) {
		if (!find_images(compiler, name, NULL, true, err))
			continue;
		vector_each(module, &compiler->found)
			if (look_up(target, image_of(compiler, *module), NULL, value, err))
				return target->image = image_of(compiler, *module);
	}
	return NULL;
}

static const struct image *look_here(const struct scope *scope, const struct target *target,
				     struct debug_value *value, struct error *err)
{
	if (scope->image)
		return look_up(target, scope->image, scope->site, value, err) ? scope->image : NULL;
	fail(err, "%s; name a module as the last argument", scope->lack);
	return NULL;
}

static bool start_in_module(struct path *path)
{
	struct lowering *lowering = path->reach.lowering;
	const struct node *node = path->reach.node;
	struct debug_value value;
	struct error err;
	const struct image *image = node->target->module
					    ? look_in_modules(lowering->compiler, node->target, &value, &err)
					    : look_here(lowering->scope, node->target, &value, &err);
	if (!image)
		return refuse(path, "is unavailable: %s", err.message);
	if (node->target->root == ROOT_GLOBAL)
		return start_at(path, image, &value);
	path->object = (struct object){ .kind = OBJECT_COMPUTED,
					.image = image,
					.type = value.type,
					.base = lower_lasting(lowering, node->a, node->assigns).ir };
	return true;
}

static bool start_at_value(struct path *path)
{
	const struct node *node = path->reach.node;
	struct value value = lower_lasting(path->reach.lowering, node->a, node->assigns);
	if (!value.pointer)
		return refuse(path,
			      "is not known to be a pointer of one type; write @cast(ADDRESS, \"TYPE\")");
	path->object = (struct object){ .kind = OBJECT_COMPUTED,
					.image = value.pointer->image,
					.type = value.pointer->type,
					.base = value.ir };
	return true;
}

static bool start(struct path *path)
{
	struct compiler *compiler = path->reach.lowering->compiler;
	const struct target *target = path->reach.node->target;
	switch (target->root) {
	case ROOT_VARIABLE:
		path->text = pool_format(compiler, "$%s", target->name);
		return start_at_variable(path, target->name);
	case ROOT_EXPRESSION:
		path->text = "this value";
		return start_at_value(path);
	default:
		path->text = pool_format(compiler,
					 target->root == ROOT_CAST ? "@cast(..., \"%s\")" : "@var(\"%s\")",
					 target->name);
		return start_in_module(path);
	}
}

static bool can_read(const struct path *path)
{
	const char *why = why_unreadable(&path->reach, &path->object);
	return !why || refuse(path, "is unavailable: %s", why);
}

static bool has_address(const struct path *path)
{
	const char *why = why_no_address(&path->reach, &path->object);
	return !why || refuse(path, "has no address: %s", why);
}

// Does nothing unless the object is of this kind.
static bool go_through(struct path *path, enum debug_type_kind kind)
{
	if (path->object.type->kind != kind)
		return true;
	if (!can_read(path))
		return false;
	object_to_pointee(&path->object, object_read(&path->reach, &path->object));
	return true;
}

static bool step_to_member(struct path *path, const char *name)
{
	struct object *object = &path->object;
	struct debug_member member;
	struct error err;
	const char *type = object->type->name;
	if (!go_through(path, DEBUG_POINTER))
		return false;
	if (!has_members(object->type))
		return refuse(path, "has no members, as its type is %s; @cast gives it another", type);
	path->text = pool_format(path->reach.lowering->compiler, "%.200s->%s", path->text, name);
	if (!debug_find_member(object->image->debug, object->type, name, &member, &err))
		return refuse(path, "is unavailable: %s", err.message);
	if (member.unavailable)
		return refuse(path, "is unavailable: %s", member.unavailable);
	object_to_member(object, &member);
	return true;
}

static bool step_to_element(struct path *path, const struct node *subscript)
{
	struct lowering *lowering = path->reach.lowering;
	struct object *object = &path->object;
	const struct debug_type *type = object->type;
	bool is_array = type->kind == DEBUG_ARRAY;
	if (!is_array && type->kind != DEBUG_POINTER)
		return refuse(path, "cannot be indexed, as its type is %s", type->name);
	uint64_t size = debug_target(object->image->debug, type)->size;
	if (!size)
		return refuse(path, "cannot be indexed, as the size of what is in a %s is not known",
			      type->name);
	struct ir_value index = lower_integer(lowering, subscript, false);
	if (is_array && index.kind == IR_CONSTANT) {
		if (lowering->is_locating && object->kind == OBJECT_LOCATED && type->count &&
		    (uint64_t)index.number >= type->count)
			return refuse(path, "has no element %ld, as its type is %s", index.number,
				      type->name);
		object_to_element(object, index.number);
	} else {
		if (is_array ? !has_address(path) : !can_read(path))
			return false;
		struct ir_value first = (is_array ? object_address : object_read)(&path->reach, object);
		object_to_pointee(object, first);
		struct ir_value distance =
			emit_arithmetic(lowering, IR_MULTIPLY, index, constant((int64_t)size));
		if (distance.kind == IR_CONSTANT)
			object->offset = (uint64_t)distance.number;
		else
			object->base = emit_arithmetic(lowering, IR_ADD, first, distance);
	}
	path->text = pool_format(lowering->compiler, "%.200s[...]", path->text);
	return true;
}

static bool follow(struct path *path, struct lowering *lowering, const struct node *node)
{
	*path = (struct path){ .reach = { lowering, node, IR_NO_LABEL } };
	if (!start(path))
		return false;
	vector_each(step, &node->list)
		if (!go_through(path, DEBUG_REFERENCE) ||
		    !(is_member_step(*step) ? step_to_member(path, (*step)->text)
					    : step_to_element(path, *step)))
			return false;
	// The pretty forms go through a reference themselves, so that a bad one is no error.
	return node->target->pretty || go_through(path, DEBUG_REFERENCE);
}

bool lower_target_object(struct lowering *lowering, const struct node *node, struct object *object_ret)
{
	struct path path;
	if (!follow(&path, lowering, node))
		return false;
	*object_ret = path.object;
	return true;
}

static struct value pointer_value(const struct path *path, struct ir_value ir, const struct debug_type *type)
{
	return (struct value){ .ir = ir,
			       .pointer = pool_new(path->reach.lowering->compiler, struct pointer_type,
						   path->object.image, type) };
}

static bool give_address(const struct path *path, const struct debug_type *pointee, struct value *value)
{
	if (!has_address(path))
		return false;
	*value = pointer_value(path, object_address(&path->reach, &path->object),
			       debug_pointer_to(path->object.image->debug, pointee));
	return true;
}

static bool give_value(const struct path *path, struct value *value)
{
	const struct object *object = &path->object;
	const struct debug_type *type = object->type;
	if (path->reach.node->target->takes_address && object->kind != OBJECT_COMPUTED)
		return give_address(path, type, value);
	if (type->kind == DEBUG_ARRAY)
		return give_address(path, debug_target(object->image->debug, type), value);
	if (type->kind != DEBUG_FLOAT && (!is_whole_number(type) || type->size > 8))
		return refuse(path, "is no 64-bit value, as its type is %s; %sprint it with %s$, or take &%s",
			      type->name, has_members(type) ? "name a member with ->, " : "", path->text,
			      path->text);
	if (!can_read(path))
		return false;
	struct ir_value read = object_read(&path->reach, object);
	*value = is_pointer(type) ? pointer_value(path, read, type)
				  : (struct value){ .ir = read, .is_float = type->kind == DEBUG_FLOAT };
	return true;
}

static bool give_name(const struct path *path, struct ir_value buffer, struct value *value)
{
	struct lowering *lowering = path->reach.lowering;
	const struct debug_mark *mark = lowering->scope->mark;
	bool wants_name = path->reach.node->target->root == ROOT_NAME;
	if (mark)
		*value = string_literal(lowering, wants_name ? mark->name : mark->provider);
	else if (wants_name && lowering->scope->watch)
		*value = watch_changed_name(lowering);
	else if (wants_name && lowering->scope->is_plt)
		*value = read_site_text(lowering, SITE_FUNCTION, buffer);
	else
		return refuse(path, "has a value only in a .mark%s probe",
			      wants_name ? ", .plt or watch" : "");
	return true;
}

static bool gather(struct path *path, struct variable_list *list)
{
	struct lowering *lowering = path->reach.lowering;
	enum target_root root = path->reach.node->target->root;
	struct variable_list all;
	struct error err;
	if (root == ROOT_RESULT) {
		struct debug_variable *result =
			pool_new(lowering->compiler, struct debug_variable, .name = "return");
		if (!find_result(path, &result->value))
			return false;
		*list = (struct variable_list){ result, result->value.type->kind != DEBUG_VOID };
		return true;
	}
	if (!scope_variables(lowering->compiler, lowering->scope, &all, &err))
		return refuse_root(path, err.message);
	size_t parameters = 0;
	while (parameters < all.count && all.items[parameters].is_parameter)
		parameters++;
	*list = all;
	if (root == ROOT_PARAMETERS)
		list->count = parameters;
	else if (root == ROOT_LOCALS && parameters)
		*list = (struct variable_list){ all.items + parameters, all.count - parameters };
	return true;
}

static bool give_summary(struct path *path, struct ir_value buffer, struct value *value)
{
	struct lowering *lowering = path->reach.lowering;
	const struct node *node = path->reach.node;
	struct variable_list list = { 0 };
	path->text = pool_format(lowering->compiler, "$%s", node->target->name);
	if (node->target->root >= ROOT_NAME)
		return give_name(path, buffer, value);
	// A wildcard meets such functions in most modules, and they should not cost it the rest.
	if (lowering->scope->is_undescribed && !lowering->is_testing &&
	    (node->target->root != ROOT_RESULT || lowering->at_return)) {
		*value = string_literal(lowering, node->target->root == ROOT_RESULT ? "return=?" : "?");
		return true;
	}
	if (!gather(path, &list))
		return false;
	*value = show_variables(lowering, node, list, buffer);
	return true;
}

struct value lower_target(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	struct path path = { .reach = { lowering, node, IR_NO_LABEL } };
	struct value value = stand_in(node);
	const struct pouch_slot *slot =
		lowering->captures && node->target->is_captured ? &lowering->captures[node->number] : NULL;
	if (slot && slot->is_used)
		return read_pouch(lowering, node, slot);
	if (node->target->root >= ROOT_PARAMETERS)
		give_summary(&path, buffer, &value);
	else if (!follow(&path, lowering, node))
		return value;
	else if (node->target->pretty)
		value = show_object(lowering, node, &path.object, buffer);
	else
		give_value(&path, &value);
	return value;
}

bool is_read_at_entry(const struct lowering *lowering, const struct node *node)
{
	const struct scope *scope = lowering->scope;
	if (node->target->root != ROOT_VARIABLE)
		return scope->site || scope->is_plt;
	const struct debug_variable *variable = scope_find(lowering->compiler, scope, node->target->name);
	return variable && !is_static(variable);
}

struct value lower_target_change(struct lowering *lowering, const struct node *node)
{
	struct path path;
	struct ir_value value = lower_integer(lowering, node->b, node->a->assigns), before = value;
	if (!follow(&path, lowering, node->a))
		return stand_in(node);
	const char *why = why_unwritable(&path.reach, &path.object);
	if (why) {
		complain(&path, "cannot be changed: %s", why);
		return stand_in(node);
	}
	if (node->op != TOKEN_ASSIGN) {
		check_divisor(lowering, node, value);
		before = object_read(&path.reach, &path.object);
		value = apply_operator(lowering, node->op, before, value);
	}
	value = object_write(&path.reach, &path.object, value);
	return value_of(node->is_postfix ? before : value);
}

struct value lower_defined(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	// Lowered where nothing is emitted, only to see whether it is refused.
	struct lowering before = *lowering;
	struct refusal refusal = { 0 };
	lowering->refusal = &refusal;
	lowering->is_testing = lowering->is_unreachable = true;
	lower_value(lowering, node->a);
	lowering->refusal = before.refusal;
	lowering->is_testing = before.is_testing;
	lowering->is_unreachable = before.is_unreachable;
	lowering->frame_top = before.frame_top;
	lowering->frame_bytes = before.frame_bytes;
	if (!node->b)
		return value_of(constant(!refusal.message));
	return lower_into(lowering, refusal.message ? node->b : node->a, buffer);
}
