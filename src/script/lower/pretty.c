// The forms that give text: $x$, $x$$, $$parms and their kin. What cannot be read shows as `?`.
#include <string.h>

#include "runtime/show.h"
#include "script/lower/object.h"

enum {
	MOST_ELEMENTS = 8,
	MOST_LEVELS = 16,
	MOST_ENUMERATORS = 1024,
	ROOM_FOR_A_VALUE = 24, // that a string leaves for each one after it
};

struct shower {
	struct lowering *lowering;
	const struct node *node;
	enum pretty pretty;
	struct ir_value buffer;
	const char *pending; // text that the next call puts first
	size_t least_length; // once past the capacity, nothing more can show
	size_t values_left;
};

static void put(struct shower *shower, const char *text)
{
	shower->pending = pool_format(shower->lowering->compiler, "%s%s", shower->pending, text);
	shower->least_length += strlen(text);
}

static bool is_full(const struct shower *shower)
{
	return shower->least_length > (size_t)string_capacity(shower->lowering).number;
}

// `names` is what follows the text, for SHOW_NAME.
static void emit_show(struct shower *shower, struct shown shown, const char *names, size_t names_bytes,
		      struct ir_value value)
{
	struct lowering *lowering = shower->lowering;
	size_t text_bytes = strlen(shower->pending) + 1, size = sizeof(shown) + text_bytes + names_bytes;
	if (!lowering->is_unreachable) {
		char *bytes = pool_allocate(lowering->compiler, size);
		memcpy(mempcpy(mempcpy(bytes, &shown, sizeof(shown)), shower->pending, text_bytes), names,
		       names_bytes);
		emit_runtime(lowering, RUNTIME_SHOW, shower->buffer, string_capacity(lowering),
			     constant_address(lowering, bytes, size), value);
	}
	shower->pending = "";
}

static void show_as(struct shower *shower, enum show_style style, struct ir_value value)
{
	emit_show(shower, (struct shown){ .style = style }, "", 0, value);
}

static void flush(struct shower *shower)
{
	if (*shower->pending)
		show_as(shower, SHOW_NOTHING, constant(0));
}

// Code that shows something, and `?` in its place after a fault.
struct attempt {
	struct reach reach;
	const char *pending;
};

static struct attempt start_attempt(struct shower *shower)
{
	return (struct attempt){ { shower->lowering, shower->node, new_label(shower->lowering) },
				 shower->pending };
}

static void end_attempt(struct shower *shower, const struct attempt *attempt)
{
	struct lowering *lowering = shower->lowering;
	if (!lowering->label_is_used.items[attempt->reach.on_fault])
		return;
	uint32_t past = new_label(lowering);
	flush(shower);
	emit_jump(lowering, past);
	emit_label(lowering, attempt->reach.on_fault);
	shower->pending = pool_format(lowering->compiler, "%s?", attempt->pending);
	flush(shower);
	emit_label(lowering, past);
}

// Not uint8_t and the like, which hold numbers.
static bool is_text(const struct debug_type *type)
{
	return type->is_character && strcasestr(type->name, "char");
}

static void show_string(struct shower *shower, struct ir_value address, uint64_t most)
{
	emit_show(shower,
		  (struct shown){ .style = SHOW_STRING,
				  .count = most && most < UINT32_MAX ? (uint32_t)most : UINT32_MAX,
				  .reserved = (uint32_t)(shower->values_left * ROOM_FOR_A_VALUE) },
		  "", 0, address);
}

static void show_enumerator(struct shower *shower, const struct object *object, struct ir_value value)
{
	size_t count, size = 0;
	const struct debug_enumerator *all = debug_enumerators(object->image->debug, object->type, &count);
	if (count > MOST_ENUMERATORS)
		count = MOST_ENUMERATORS;
	for (size_t i = 0; i < count; i++)
		size += sizeof(all[i].value) + strlen(all[i].name) + 1;
	char *names = pool_allocate(shower->lowering->compiler, size + 1), *end = names;
	for (size_t i = 0; i < count; i++)
		end = stpcpy(mempcpy(end, &all[i].value, sizeof(all[i].value)), all[i].name) + 1;
	emit_show(shower, (struct shown){ .style = SHOW_NAME, .count = (uint32_t)count }, names, size, value);
}

static enum show_style style_of(const struct shower *shower, const struct debug_type *type)
{
	if (type->kind == DEBUG_FLOAT)
		return type->size == 4 ? SHOW_FLOAT : SHOW_DOUBLE;
	if (!shower->pretty)
		return SHOW_HEX;
	if (type->kind == DEBUG_ENUM)
		return SHOW_NAME;
	if (is_pointer(type))
		return SHOW_HEX;
	if (is_text(type))
		return SHOW_CHARACTER;
	return type->is_signed ? SHOW_SIGNED : SHOW_UNSIGNED;
}

static void show_scalar(struct shower *shower, const struct reach *reach, const struct object *object)
{
	const struct debug_type *type = object->type;
	if (type->kind != DEBUG_FLOAT && type->size > 8) {
		struct ir_value low = object_bytes(reach, object, 0, 8, false);
		show_as(shower, SHOW_HEX, object_bytes(reach, object, 8, type->size - 8, false));
		show_as(shower, SHOW_LOW_HALF, low);
		return;
	}
	struct ir_value value = object_read(reach, object);
	enum show_style style = style_of(shower, type);
	if (shower->pretty && type->kind == DEBUG_POINTER &&
	    is_text(debug_target(object->image->debug, type)))
		show_string(shower, value, 0);
	else if (style == SHOW_NAME)
		show_enumerator(shower, object, value);
	else
		show_as(shower, style, value);
}

static void show(struct shower *shower, const struct object *object, unsigned level);

static void show_members(struct shower *shower, const struct object *object, unsigned level)
{
	size_t count, values_left = shower->values_left;
	const struct debug_member *members = debug_members(object->image->debug, object->type, &count);
	put(shower, "{");
	for (size_t i = 0; i < count && !is_full(shower); i++) {
		const struct debug_member *member = &members[i];
		struct object part = *object;
		object_to_member(&part, member);
		shower->values_left = values_left + count - i - 1;
		put(shower, i ? ", " : "");
		if (member->name)
			put(shower, pool_format(shower->lowering->compiler, ".%s=", member->name));
		if (member->unavailable)
			put(shower, "?");
		else
			show(shower, &part, level + 1);
	}
	put(shower, "}");
}

static void show_elements(struct shower *shower, const struct object *array, unsigned level)
{
	uint64_t count = array->type->count, i = 0;
	put(shower, "[");
	for (; i < count && i < MOST_ELEMENTS && !is_full(shower); i++) {
		struct object element = *array;
		object_to_element(&element, (int64_t)i);
		put(shower, i ? ", " : "");
		show(shower, &element, level + 1);
	}
	put(shower, !count ? "...]" : i < count ? ", ...]" : "]");
}

// A pointer that leads nowhere shows as its address.
static void show_pointee(struct shower *shower, const struct reach *reach, const struct object *pointer)
{
	struct lowering *lowering = shower->lowering;
	struct ir_value address = object_read(reach, pointer);
	struct object pointee = *pointer;
	object_to_pointee(&pointee, address);
	struct reach trial = { lowering, shower->node, new_label(lowering) };
	uint32_t past = new_label(lowering);
	flush(shower);
	// Null is common, and a fault is slow.
	emit_branch(lowering, IR_EQUAL, address, constant(0), trial.on_fault);
	object_bytes(&trial, &pointee, 0, 1, false);
	size_t least_length = shower->least_length;
	show(shower, &pointee, pointer->type->kind == DEBUG_POINTER || !is_pointer(pointee.type) ? 0 : 1);
	flush(shower);
	shower->least_length = least_length;
	emit_jump(lowering, past);
	emit_label(lowering, trial.on_fault);
	show_as(shower, SHOW_HEX, address);
	emit_label(lowering, past);
}

static bool is_followed(const struct shower *shower, const struct object *object, unsigned level)
{
	if (level || !is_pointer(object->type) || !shower->lowering->in_target)
		return false;
	const struct debug_type *pointee = debug_target(object->image->debug, object->type);
	if (!has_members(pointee))
		return object->type->kind == DEBUG_REFERENCE;
	return shower->pretty && !pointee->is_incomplete;
}

static void show(struct shower *shower, const struct object *object, unsigned level)
{
	const struct debug_type *type = object->type;
	struct attempt attempt = start_attempt(shower);
	bool opens = shower->pretty == PRETTY_DEEP ? level < MOST_LEVELS : shower->pretty && !level;
	count_step(shower->lowering);
	if (has_members(type)) {
		if (opens && !type->is_incomplete)
			show_members(shower, object, level);
		else
			put(shower, "{...}");
	} else if (type->kind == DEBUG_ARRAY) {
		if (shower->pretty && is_text(debug_target(object->image->debug, type)) &&
		    !why_no_address(&attempt.reach, object))
			show_string(shower, object_address(&attempt.reach, object), type->count);
		else if (opens)
			show_elements(shower, object, level);
		else
			put(shower, "[...]");
	} else if ((type->kind != DEBUG_FLOAT && !is_whole_number(type)) ||
		   why_unreadable(&attempt.reach, object)) {
		put(shower, "?");
	} else if (is_followed(shower, object, level)) {
		show_pointee(shower, &attempt.reach, object);
	} else {
		show_scalar(shower, &attempt.reach, object);
	}
	end_attempt(shower, &attempt);
}

static struct shower start_showing(struct lowering *lowering, const struct node *node, struct ir_value buffer)
{
	buffer = need_buffer(lowering, buffer);
	copy_string(lowering, buffer, string_literal(lowering, ""));
	return (struct shower){ .lowering = lowering,
				.node = node,
				.pretty = node->target->pretty,
				.buffer = buffer,
				.pending = "" };
}

struct value show_object(struct lowering *lowering, const struct node *node, const struct object *object,
			 struct ir_value buffer)
{
	struct shower shower = start_showing(lowering, node, buffer);
	show(&shower, object, 0);
	flush(&shower);
	return value_of(shower.buffer);
}

struct value show_variables(struct lowering *lowering, const struct node *node,
			    struct variable_list variables, struct ir_value buffer)
{
	if (!variables.count || lowering->is_unreachable)
		return string_literal(lowering, "");
	struct shower shower = start_showing(lowering, node, buffer);
	for (size_t i = 0; i < variables.count && !is_full(&shower); i++) {
		const struct debug_variable *variable = &variables.items[i];
		struct object object = object_of_value(lowering->scope->image, &variable->value);
		shower.values_left = variables.count - i - 1;
		put(&shower, pool_format(lowering->compiler, "%s%s=", i ? " " : "", variable->name));
		if (variable->value.unavailable)
			put(&shower, "?");
		else
			show(&shower, &object, 0);
	}
	flush(&shower);
	return value_of(shower.buffer);
}
