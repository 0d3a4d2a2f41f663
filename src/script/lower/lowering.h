// Shared by the files that lower routines to the IR.
//
// Errors. Code that fails sets the context's `failed`, `message` and `place` out of line, and goes to the
// innermost catch or else to its function's `on_failure`. A runaway handler also leaves its count of actions
// negative, which no catch lets through.
#pragma once

#include <stddef.h>

#include "runtime/calls.h"
#include "script/check/check.h"

// Where a global lives.
struct storage {
	uint32_t offset;
	bool is_sharded;
	uint32_t shard_offset;
	struct array array;
	uint32_t descriptor; // in the constants: its `struct array`, or a scalar's `struct aggregate_shape`
};

// The context's scratch words that lowered code uses. Each handler sets those that it needs.
enum {
	SCRATCH_ACTIONS = SCRATCH_LOWERED, // how many more loop rounds and calls are allowed
	SCRATCH_TOKENIZER,                 // the address of tokenize()'s state
	SCRATCH_MATCH,                     // the address of the `struct regex_match`
	SCRATCH_POINT,                     // the address of the probe point's text
};

// An integer, or a string: either `literal`, or at the address in `ir`.
struct value {
	struct ir_value ir;
	const char *literal;
	// What is known of an integer that was read from the program.
	const struct pointer_type *pointer;
	bool is_float; // it is the bits of a double
};

// A compile error about the program's data, which counts only if code that can run needs the value.
struct refusal {
	uint32_t place;
	const char *message; // NULL if there is none
};

struct address {
	enum ir_space space;
	struct ir_value base;
	uint32_t offset;
};

// A string that is changed has a buffer and an integer a register. One that never changes is its first value.
struct local {
	bool is_buffer;
	struct address buffer;
	struct value value;
};

// One copy of a routine's body: a function's own, or one that is inlined.
struct activation {
	const struct routine *routine;
	struct local *locals;
	struct ir_value result; // a register or a buffer
	uint32_t on_return;
};

// Where one value from a call's entry is kept in the pouch.
struct pouch_slot {
	bool is_used; // not so for a target that is read at the return after all
	struct refusal refusal;
	struct value known; // a literal needs no room; and what is known of an integer
	uint32_t value;
	bool may_fail;
	uint32_t failure; // the place of the error or NO_PLACE, and then its message
};

enum { KEPT_MESSAGE_BYTES = 128 };

struct pending_function {
	struct routine *routine;
	bool in_target;
};

// What lasts from one function to the next.
struct program_builder {
	struct compiler *compiler;
	struct ir_program *program;
	htab_t constants;
	VECTOR(struct pending_function) pending;
	VECTOR(struct ir_instruction) hot, cold; // of the function being lowered
	size_t steps;
	htab_t shared_handlers;
	size_t site_instructions; // in the handlers that are lowered for one site
};

struct lowering {
	struct compiler *compiler;
	struct program_builder *builder;
	uint32_t index; // of the function
	uint32_t place; // of its routine
	bool in_target;

	VECTOR(bool) label_is_used;
	uint32_t register_count, frame_top, frame_bytes;
	bool is_cold, is_unreachable, counts_actions;

	struct activation *activation;
	struct ir_value depth; // of calls
	uint32_t on_failure, on_break, on_continue;
	uint32_t on_catch;                         // IR_NO_LABEL outside any try
	uint32_t library_call;                     // while in the library, the place of the script's call
	const char *point;                         // NULL outside a handler's own function
	const struct pouch_slot *pouch, *captures; // NULL except at a return

	const struct scope *scope; // NULL outside a handler's own function
	bool at_return;
	bool is_locating;        // a watch
	struct refusal *refusal; // takes the first, if it is not to be raised at once
	bool is_testing;         // for @defined, which emits nothing
};

// A call of a built-in function.
struct invocation {
	const struct node *node;
	const struct value *arguments;
	struct ir_value buffer; // see lower_into()
};

#define NOTHING ((struct ir_value){ IR_NOTHING, 0 })

static inline struct ir_value constant(int64_t number)
{
	return (struct ir_value){ IR_CONSTANT, number };
}

static inline struct value value_of(struct ir_value ir)
{
	return (struct value){ .ir = ir };
}

static inline bool is_string(const struct node *node)
{
	return type_kind(node->type) == TYPE_STRING;
}

// For a value that has been refused.
static inline struct value stand_in(const struct node *node)
{
	return is_string(node) ? (struct value){ .literal = "" } : value_of(constant(0));
}

static inline bool is_logical(const struct node *node)
{
	return node->kind == NODE_BINARY && (node->op == TOKEN_BOTH || node->op == TOKEN_EITHER);
}

static inline struct address at_pointer(struct ir_value base, size_t offset)
{
	return (struct address){ IR_AT_POINTER, base, (uint32_t)offset };
}

static inline struct address in_space(enum ir_space space, size_t offset)
{
	return (struct address){ .space = space, .offset = (uint32_t)offset };
}

static inline struct address in_scratch(size_t word)
{
	return in_space(IR_IN_CONTEXT, offsetof(struct script_context, scratch) + 8 * word);
}

// emit.c: instructions. Nothing is emitted where it could not be reached.
struct lowering lowering_start(struct program_builder *builder, uint32_t index, bool in_target,
			       uint32_t place);
void lowering_finish(struct lowering *lowering);
// These two bound the time and memory that a compilation takes.
void count_step(struct lowering *lowering);
void count_bytes(struct lowering *lowering, size_t bytes);
void emit(struct lowering *lowering, const struct ir_instruction *instruction);
// Gives the instruction a new register for its result.
struct ir_value emit_value(struct lowering *lowering, struct ir_instruction *instruction);
struct ir_value new_register(struct lowering *lowering);
uint32_t new_label(struct lowering *lowering);
void emit_label(struct lowering *lowering, uint32_t label);
void emit_jump(struct lowering *lowering, uint32_t label);
void emit_branch(struct lowering *lowering, enum ir_condition condition, struct ir_value a, struct ir_value b,
		 uint32_t label);
void emit_move(struct lowering *lowering, struct ir_value to, struct ir_value from);
void emit_return(struct lowering *lowering, struct ir_value result);
struct ir_value emit_arithmetic(struct lowering *lowering, enum ir_op op, struct ir_value a,
				struct ir_value b);
struct ir_value emit_compare(struct lowering *lowering, enum ir_condition condition, struct ir_value a,
			     struct ir_value b);
struct ir_value emit_address(struct lowering *lowering, struct address address);
struct ir_value emit_load(struct lowering *lowering, struct address address);
void emit_store(struct lowering *lowering, struct address address, struct ir_value value);
struct ir_value emit_call(struct lowering *lowering, enum ir_op op, uint32_t index, uint32_t on_failure,
			  const struct ir_value *arguments, size_t count);
struct address indexed(struct lowering *lowering, struct address table, struct ir_value index,
		       int64_t item_bytes);
// Lasts until the end of the statement.
struct address frame_allocate(struct lowering *lowering, uint64_t bytes);
enum ir_condition condition_negated(enum ir_condition condition);

#define emit_runtime_or(lowering, on_failure, call, ...)                                            \
	({                                                                                          \
		const struct ir_value passed_[] = { NOTHING, __VA_ARGS__ };                         \
		emit_call(lowering, IR_RUNTIME, call, on_failure, passed_ + 1, COUNT(passed_) - 1); \
	})
#define emit_runtime(lowering, call, ...) emit_runtime_or(lowering, IR_NO_LABEL, call, __VA_ARGS__)

// failure.c. Each function that gives a label has emitted the code there, out of line.
uint32_t reported_place(const struct lowering *lowering, const struct node *node);
// For a runtime call that raises.
uint32_t failure_label(struct lowering *lowering, const struct node *node);
uint32_t error_label(struct lowering *lowering, const struct node *node, const char *message);
uint32_t bad_address_label(struct lowering *lowering, const struct node *node, struct ir_value address);
uint32_t kept_failure_label(struct lowering *lowering, const struct pouch_slot *slot, struct ir_value place);
// For a call of a script's function.
uint32_t callee_failure_label(struct lowering *lowering);
void count_action(struct lowering *lowering, const struct node *node);
void check_nesting(struct lowering *lowering, const struct node *node);

// strings.c
uint32_t add_constant(struct program_builder *builder, const void *bytes, size_t size);
struct ir_value constant_address(struct lowering *lowering, const void *bytes, size_t size);
struct ir_value string_capacity(const struct lowering *lowering);
// Cut to the capacity.
struct value string_literal(struct lowering *lowering, const char *text);
// The integer, or the string's address.
struct ir_value operand(struct lowering *lowering, struct value value);
// `buffer`, or if that is nothing a new one.
struct ir_value need_buffer(struct lowering *lowering, struct ir_value buffer);
void copy_string(struct lowering *lowering, struct ir_value to, struct value from);
// Below, at or above zero.
struct ir_value compare_strings(struct lowering *lowering, struct value left, struct value right);
struct value join_strings(struct lowering *lowering, struct ir_value buffer, struct value left,
			  struct value right);

// expression.c
struct value lower_value(struct lowering *lowering, const struct node *node);
// A string may be built in `buffer`, if there is one, which nothing in the expression refers to.
struct value lower_into(struct lowering *lowering, const struct node *node, struct ir_value buffer);
// Leaves the value in a register or a buffer, of which the same is true.
struct value lower_to(struct lowering *lowering, const struct node *node, struct ir_value destination);
// A value may be a local's own register or buffer, so it is copied if an assignment comes before its use.
struct value lower_lasting(struct lowering *lowering, const struct node *node, bool assignment_follows);
// The same for a number to compute with, which a float is not.
struct ir_value lower_integer(struct lowering *lowering, const struct node *node, bool assignment_follows);
// Of a node's list, which keep their values through the later ones and through `then`, if there is one.
struct value *lower_list(struct lowering *lowering, const struct node *node, const struct node *then);
// Goes to `label` if the truth of the expression is `wanted`.
void lower_branch(struct lowering *lowering, const struct node *node, bool wanted, uint32_t label);
// Fails if `op` divides and the value is zero.
void check_divisor(struct lowering *lowering, const struct node *node, struct ir_value divisor);
struct ir_value apply_operator(struct lowering *lowering, enum token_kind op, struct ir_value a,
			       struct ir_value b);

// pouch.c. A value that is refused at the entry is refused only where the return probe reads it.
struct pouch_slot keep_in_pouch(struct lowering *lowering, const struct node *node, uint32_t *pouch_bytes);
struct value read_pouch(struct lowering *lowering, const struct node *node, const struct pouch_slot *slot);

// sharing.c: gives the number of an equal handler if there is one, and then drops the new one's function.
uint32_t add_shared_handler(struct program_builder *builder, struct ir_handler handler);
void drop_last_function(struct ir_program *program);

// path.c
struct value lower_target(struct lowering *lowering, const struct node *node, struct ir_value buffer);
struct value lower_target_change(struct lowering *lowering, const struct node *node);
struct value lower_defined(struct lowering *lowering, const struct node *node, struct ir_value buffer);
// Whether a return probe takes a target that `is_captured` from the call's entry.
bool is_read_at_entry(const struct lowering *lowering, const struct node *node);
void refuse_value(struct lowering *lowering, uint32_t place, const char *message);

// watch.c
// The body of a watch's `locate` handler.
void lower_locate(struct lowering *lowering, struct watch *watch);
// Goes to the label unless the condition is to fire.
void lower_verdict(struct lowering *lowering, const struct node *condition, uint32_t label);
// Completes what the script says of its samples and watches.
void count_triggers(struct compiler *compiler);
// watch_set() and watch_clear().
struct value lower_watch_call(struct lowering *lowering, const struct invocation *call);

// builtin.c
struct value read_site_text(struct lowering *lowering, enum site_text which, struct ir_value buffer);
// Goes to `label` unless the point's `.caller` and `.within` hold.
void lower_stack_tests(struct lowering *lowering, const struct probe_point *point, uint32_t label);

// variable.c
struct value lower_read(struct lowering *lowering, const struct node *node, struct ir_value buffer);
struct value lower_assignment(struct lowering *lowering, const struct node *node);
struct value lower_sample(struct lowering *lowering, const struct node *node);
struct value lower_member(struct lowering *lowering, const struct node *node);
void lower_delete(struct lowering *lowering, const struct node *node);
// A local, or a global that is no array.
void assign_scalar(struct lowering *lowering, struct variable *variable, struct value value);
struct value local_value(struct lowering *lowering, const struct variable *variable);
// The address of the values as the runtime takes keys and what is printed.
struct ir_value pack_words(struct lowering *lowering, const struct value *values, size_t count);
struct value initial_value(struct lowering *lowering, struct variable *variable);
struct value load_shared(struct lowering *lowering, struct address address, struct type *type,
			 struct ir_value buffer);
// The address of a slice's keys as the runtime takes them, and the bits of those that are given.
struct ir_value lower_slice(struct lowering *lowering, const struct node *node, const struct node *then,
			    uint32_t *given);
// The address of the aggregate that a variable or an element names, or 0.
struct ir_value find_aggregate(struct lowering *lowering, const struct node *node);
struct ir_value descriptor_address(struct lowering *lowering, const struct variable *global);
struct ir_value shape_address(struct lowering *lowering, const struct variable *global);

// statement.c
void lower_statement(struct lowering *lowering, const struct node *node);

// call.c and print.c
struct value lower_call(struct lowering *lowering, const struct node *node, struct ir_value buffer);
struct value lower_print(struct lowering *lowering, const struct node *node, struct ir_value buffer);
// Gives the locals their first values.
void activate(struct lowering *lowering, struct activation *activation, const struct value *arguments);
void lower_function(struct program_builder *builder, struct pending_function pending);
uint32_t add_function(struct program_builder *builder, const char *name);

// layout.c: decides where each global lives, and which lock each probe takes.
uint32_t scalar_bytes(const struct compiler *compiler, struct variable *global);
void lay_out_globals(struct program_builder *builder);

// exports.c

// Before the layout: an exported aggregate that has no histogram gets a logarithmic one.
void give_exports_buckets(struct compiler *compiler);
void describe_exports(struct compiler *compiler);
bool is_fixed(const struct variable *global);

// tidy.c: removes what is unreachable or unused.
void tidy_function(struct ir_function *function);
