// Lowers watches; protocol/triggers.h has the calls that this makes.
#include <string.h>

#include "script/lower/object.h"

// What one slot covers of a module's data.
struct watched_piece {
	const struct module *module;
	uint64_t address, size;
};

#define ask(lowering, call, ...) emit_runtime(lowering, RUNTIME_WATCH, constant(call), __VA_ARGS__)

static void note_fixed(struct lowering *lowering, const struct module *module, uint64_t address,
		       uint64_t size)
{
	struct compiler *compiler = lowering->compiler;
	uint64_t bytes = size;
	for (uint64_t piece; size && !compiler->options->watches_pages; address += piece, size -= piece) {
		bool is_known = false;
		piece = watch_piece_size(address, size);
		vector_each(other, &compiler->watched_pieces)
			is_known |=
				other->module == module && other->address == address && other->size == piece;
		if (is_known)
			continue;
		if (compiler->watched_pieces.count == WATCH_SLOTS)
			compile_error(
				compiler, lowering->place,
				"these %lu bytes do not fit: the CPU has %d watch slots, of up to %d aligned "
				"bytes each, for all of a script's watches; watch less, or run with "
				"--slow-watch",
				bytes, WATCH_SLOTS, WATCH_SLOT_BYTES);
		pool_push(compiler, &compiler->watched_pieces,
			  (struct watched_piece){ module, address, piece });
	}
}

static bool has_operation(const struct debug_expression *expression, enum debug_operation operation)
{
	return expression &&
	       (expression->operation == operation || has_operation(expression->left, operation) ||
		has_operation(expression->right, operation));
}

// Counts the slots that can be counted before the program runs.
static void note_watched(const struct reach *reach, const struct object *object, uint64_t offset,
			 uint64_t size)
{
	struct lowering *lowering = reach->lowering;
	const struct debug_expression *place = object->kind == OBJECT_LOCATED && object->location.count == 1
						       ? object->location.pieces->expression
						       : NULL;
	if (has_operation(place, DEBUG_TLS_BLOCK))
		compile_error(
			lowering->compiler, reach->node->place,
			"this is thread-local, so it has no one address; a handler can watch a thread's copy "
			"with watch_set()");
	if (place && place->operation == DEBUG_ADD && place->left->operation == DEBUG_LOAD_BIAS &&
	    place->right->operation == DEBUG_CONSTANT)
		note_fixed(lowering, object->image->module,
			   (uint64_t)place->right->value + object->offset + offset, size);
	else
		lowering->compiler->script->watch_slots = WATCH_SLOTS;
}

struct ir_value watched_address(const struct reach *reach, const struct object *object, uint64_t offset,
				uint64_t size, struct ir_value address)
{
	struct lowering *lowering = reach->lowering;
	if (!lowering->scope || !lowering->scope->watch)
		return address;
	if (lowering->is_locating)
		note_watched(reach, object, offset, size);
	return ask(lowering, WATCH_SEE, address, constant((int64_t)size));
}

struct ir_value watched_link(const struct reach *reach, struct ir_value address)
{
	return reach->lowering->is_locating
		       ? ask(reach->lowering, WATCH_LINK, address, constant(sizeof(uint64_t)))
		       : address;
}

static bool mentions(const struct watch *watch, const char *name)
{
	vector_each(term, &watch->terms) {
		const struct node *variable = first_variable(*term);
		if (watch->condition && variable && strcmp(variable->target->name, name) == 0)
			return true;
	}
	return false;
}

// `like` gives its type.
static struct object in_view(struct lowering *lowering, struct object like, size_t offset)
{
	like.kind = OBJECT_IN_MEMORY;
	like.base = ask(lowering, WATCH_VIEW, constant(0));
	like.offset = offset;
	return like;
}

// The agent compares whole bytes, which a bit-field shares with its neighbours.
static struct ir_value has_field_changed(const struct reach *reach, const struct object *field)
{
	struct object value = in_view(reach->lowering, *field, offsetof(struct watch_view, value));
	struct object old = in_view(reach->lowering, *field, offsetof(struct watch_view, old));
	struct ir_value now = object_read(reach, &value);
	return emit_compare(reach->lowering, IR_UNEQUAL, now, object_read(reach, &old));
}

bool watch_find_variable(const struct reach *reach, const char *name, struct object *object_ret,
			 struct error *err)
{
	static const struct {
		const char *name;
		size_t offset;
	} fields[] = { { "value", offsetof(struct watch_view, value) },
		       { "old", offsetof(struct watch_view, old) },
		       { "address", offsetof(struct watch_view, address) },
		       { "is_write", offsetof(struct watch_view, is_write) },
		       { "has_changed", offsetof(struct watch_view, has_changed) },
		       { "is_pointer", offsetof(struct watch_view, is_pointer) },
		       { "is_float", offsetof(struct watch_view, is_float) } };
	struct lowering *lowering = reach->lowering;
	const struct watch *watch = lowering->scope->watch;
	const struct image *image = lowering->scope->image;
	// With the prefix, a condition's variable cannot hide it.
	const char *field = strncmp(name, "watch_", 6) == 0 ? name + 6 : name;
	size_t i = 0;
	while (i < COUNT(fields) && strcmp(fields[i].name, field) != 0)
		i++;
	if (i == COUNT(fields) || lowering->is_locating || mentions(watch, name)) {
		struct debug_value value;
		if (!find_watched_global(image, name, &value, err))
			return false;
		*object_ret = object_of_value(image, &value);
		return true;
	}
	bool is_variable = fields[i].offset >= offsetof(struct watch_view, value) && watch->object;
	if (is_variable && watch->length > WATCH_KEPT_BYTES)
		return fail(err,
			    "it is kept only for a variable of up to %d bytes; read the parts that matter",
			    WATCH_KEPT_BYTES);
	struct object word = { .image = image, .type = debug_type_of_size(image->debug, sizeof(uint64_t)) };
	*object_ret = in_view(lowering, is_variable ? *watch->object : word, fields[i].offset);
	if (fields[i].offset == offsetof(struct watch_view, has_changed) && watch->object &&
	    watch->object->bit_size)
		*object_ret = (struct object){ OBJECT_COMPUTED, image, word.type,
					       .base = has_field_changed(reach, watch->object) };
	return true;
}

struct value watch_changed_name(struct lowering *lowering)
{
	const struct watch *watch = lowering->scope->watch;
	if (watch->variable || watch->name)
		return string_literal(lowering, watch->name ?: watch->variable->target->text);
	if (!watch->condition)
		return string_literal(lowering, pool_format(lowering->compiler, "%#lx", watch->address));
	struct ir_value view = ask(lowering, WATCH_VIEW, constant(0));
	return value_of(emit_load(lowering, at_pointer(view, offsetof(struct watch_view, name))));
}

// What lies between these two is given up on an error, such as a bad pointer.
struct attempt {
	uint32_t outer, caught;
};

static struct attempt begin_attempt(struct lowering *lowering)
{
	struct attempt attempt = { lowering->on_catch, new_label(lowering) };
	lowering->on_catch = attempt.caught;
	return attempt;
}

// What follows runs only after an error, up to the label that this returns.
static uint32_t end_attempt(struct lowering *lowering, struct attempt attempt)
{
	uint32_t past = new_label(lowering);
	lowering->on_catch = attempt.outer;
	emit_jump(lowering, past);
	emit_label(lowering, attempt.caught);
	emit_runtime(lowering, RUNTIME_CATCH, constant(0), constant(0));
	return past;
}

static void locate_term(struct lowering *lowering, const struct node *term)
{
	struct attempt attempt = begin_attempt(lowering);
	struct value value = lower_value(lowering, term);
	ask(lowering, WATCH_TERM, value.ir,
	    operand(lowering, string_literal(lowering, term->target->text ?: "?")),
	    constant(value.is_float  ? TERM_FLOAT
		     : value.pointer ? TERM_POINTER
				     : TERM_INTEGER));
	uint32_t past = end_attempt(lowering, attempt);
	ask(lowering, WATCH_TERM, constant(0), constant(0), constant(TERM_INTEGER));
	emit_label(lowering, past);
}

static void locate_variable(struct lowering *lowering, struct watch *watch)
{
	struct compiler *compiler = lowering->compiler;
	struct reach reach = { lowering, watch->variable, IR_NO_LABEL };
	struct object *object = pool_new(compiler, struct object, 0);
	struct attempt attempt = begin_attempt(lowering);
	lower_target_object(lowering, watch->variable, object);
	struct object bytes = *object;
	bytes.bit_size = 0;
	const char *why = why_no_address(&reach, &bytes);
	watch->object = object;
	watch->length =
		object->bit_size ? (object->bit_offset + object->bit_size + 7U) / 8 : object->type->size;
	if (why || watch->length < 1 || watch->length > WATCH_MOST_BYTES)
		compile_error(compiler, watch->variable->place, "%s cannot be watched: %s",
			      watch->variable->target->text,
			      why
				      ?: watch->length
					 ? "it has over 16 MB"
					 : "its size is not known; give its address and .length(N)");
	note_watched(&reach, object, 0, watch->length);
	ask(lowering, WATCH_TARGET, object_address(&reach, &bytes), constant((int64_t)watch->length));
	emit_label(lowering, end_attempt(lowering, attempt));
}

// An address that lies in the module's file moves with it.
static void locate_address(struct lowering *lowering, struct watch *watch, struct ir_value bias)
{
	const struct image *image = lowering->scope->image;
	const struct module_facts *facts = module_facts(image->module);
	bool is_in_file = watch->address >= facts->start && watch->address < facts->end;
	struct ir_value address = constant((int64_t)watch->address);
	watch->object = pool_new(lowering->compiler, struct object, .image = image,
				 .type = debug_type_of_size(image->debug, watch->length));
	note_fixed(lowering, is_in_file ? image->module : NULL, watch->address, watch->length);
	ask(lowering, WATCH_TARGET, is_in_file ? emit_arithmetic(lowering, IR_ADD, bias, address) : address,
	    constant((int64_t)watch->length));
}

void lower_locate(struct lowering *lowering, struct watch *watch)
{
	uint32_t absent = new_label(lowering);
	struct ir_value bias = emit_value(
		lowering,
		&(struct ir_instruction){ .op = IR_MODULE_BIAS,
					  .index = module_index(lowering, lowering->scope->image->module),
					  .label = absent });
	lowering->is_locating = true;
	ask(lowering, WATCH_FOUND, constant(0));
	if (watch->variable)
		locate_variable(lowering, watch);
	else if (!watch->condition)
		locate_address(lowering, watch, bias);
	for (size_t i = 0; watch->condition && i < watch->terms.count; i++)
		locate_term(lowering, watch->terms.items[i]);
	emit_label(lowering, absent);
}

void lower_verdict(struct lowering *lowering, const struct node *condition, uint32_t label)
{
	struct ir_value truth = new_register(lowering);
	emit_move(lowering, truth, constant(0));
	struct attempt attempt = begin_attempt(lowering);
	emit_move(lowering, truth, lower_integer(lowering, condition, false));
	emit_label(lowering, end_attempt(lowering, attempt));
	emit_branch(lowering, IR_EQUAL, ask(lowering, WATCH_VERDICT, truth), constant(0), label);
}

struct value lower_watch_call(struct lowering *lowering, const struct invocation *call)
{
	struct compiler *compiler = lowering->compiler;
	const struct value *arguments = call->arguments;
	size_t number = 0;
	if (!arguments->literal)
		compile_error(compiler, call->node->place,
			      "%s() needs a literal string first, as the watch's name",
			      call->node->name->text);
	while (number < compiler->watch_names.count &&
	       strcmp(compiler->watch_names.items[number], arguments->literal) != 0)
		number++;
	if (number++ == compiler->watch_names.count)
		compile_error(compiler, call->node->place,
			      "no probe has this watch; add one, as in process.watch(\"%s\").write",
			      arguments->literal);
	compiler->script->watch_slots = WATCH_SLOTS;
	if (call->node->builtin->detail == WATCH_CLEAR)
		return value_of(ask(lowering, WATCH_CLEAR, constant((int64_t)number), arguments[1].ir));
	return value_of(emit_runtime_or(lowering, failure_label(lowering, call->node), RUNTIME_WATCH,
					constant(WATCH_SET), constant((int64_t)number), arguments[1].ir,
					arguments[2].ir));
}

void count_triggers(struct compiler *compiler)
{
	struct script *script = compiler->script;
	size_t count = 0;
	vector_each(point, &script->points)
		if (is_trigger_point(point) && ++count > TRIGGER_LIMIT)
			compile_error(compiler, point->place,
				      "a script can have at most %d watches and samples; let handlers set "
				      "watches with watch_set()",
				      TRIGGER_LIMIT);
	script->watches_pages = compiler->options->watches_pages;
	script->changes_program = compiler->options->may_change_program;
	if (script->watches_pages)
		script->watch_slots = 0;
	else if (!script->watch_slots)
		script->watch_slots = (uint32_t)compiler->watched_pieces.count;
}
