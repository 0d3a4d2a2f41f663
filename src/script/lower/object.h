// Typed places in the probed program, and the code that reads and writes them.
#pragma once

#include "script/lower/lowering.h"
#include "script/target/scope.h"

enum object_kind {
	OBJECT_LOCATED,   // `offset` bytes into `location`
	OBJECT_IN_MEMORY, // `offset` bytes after the address in `base`
	OBJECT_COMPUTED,  // a pointer that is only the value in `base`
};

struct object {
	enum object_kind kind;
	const struct image *image;
	const struct debug_type *type;
	struct debug_location location;
	struct ir_value base;
	uint64_t offset;
	uint8_t bit_offset, bit_size;
};

// What the script's value knows of the pointer that it was read from.
struct pointer_type {
	const struct image *image;
	const struct debug_type *type;
};

struct reach {
	struct lowering *lowering;
	const struct node *node;
	uint32_t on_fault; // or IR_NO_LABEL to raise an error
};

static inline bool is_pointer(const struct debug_type *type)
{
	return type->kind == DEBUG_POINTER || type->kind == DEBUG_REFERENCE;
}

static inline bool has_members(const struct debug_type *type)
{
	return type->kind == DEBUG_STRUCT || type->kind == DEBUG_UNION;
}

static inline bool is_whole_number(const struct debug_type *type)
{
	return type->kind == DEBUG_INTEGER || type->kind == DEBUG_BOOLEAN || type->kind == DEBUG_ENUM ||
	       is_pointer(type);
}

static inline struct object object_of_value(const struct image *image, const struct debug_value *value)
{
	return (struct object){
		.kind = OBJECT_LOCATED, .image = image, .type = value->type, .location = value->location
	};
}

// Each of these moves an object on: to a member, to an element at a known index, or to what is at the address
// that it holds.
void object_to_member(struct object *object, const struct debug_member *member);
void object_to_element(struct object *object, int64_t index);
void object_to_pointee(struct object *object, struct ir_value address);

// Each of these gives NULL, or why not.
const char *why_unreadable(const struct reach *reach, const struct object *object);
const char *why_unwritable(const struct reach *reach, const struct object *object);
const char *why_no_address(const struct reach *reach, const struct object *object);

// These need an object that the functions above have nothing against.
struct ir_value object_address(const struct reach *reach, const struct object *object);
// From 1 to 8 of its bytes.
struct ir_value object_bytes(const struct reach *reach, const struct object *object, uint64_t offset,
			     uint64_t size, bool is_signed);
// A whole number of at most 8 bytes; of a float, the bits of a double.
struct ir_value object_read(const struct reach *reach, const struct object *object);
// Returns the value as its type keeps it.
struct ir_value object_write(const struct reach *reach, const struct object *object, struct ir_value value);

// Among the program's modules, to which it is added.
uint32_t module_index(struct lowering *lowering, struct module *module);

// pretty.c
struct value show_object(struct lowering *lowering, const struct node *node, const struct object *object,
			 struct ir_value buffer);
// "NAME=VALUE" for each, between spaces.
struct value show_variables(struct lowering *lowering, const struct node *node,
			    struct variable_list variables, struct ir_value buffer);

// path.c: what a target leads to. False if it is refused.
bool lower_target_object(struct lowering *lowering, const struct node *node, struct object *object_ret);

// watch.c

// Where a watch's handlers find some bytes of the program: in the snapshot.
struct ir_value watched_address(const struct reach *reach, const struct object *object, uint64_t offset,
				uint64_t size, struct ir_value address);
// The same for a word of the global offset table.
struct ir_value watched_link(const struct reach *reach, struct ir_value address);
// What a `$name` stands for in them.
bool watch_find_variable(const struct reach *reach, const char *name, struct object *object_ret,
			 struct error *err);
// $$name
struct value watch_changed_name(struct lowering *lowering);
