#include <stdio.h>
#include <string.h>
#include <time.h>

#include "protocol/callers.h"
#include "script/lower/lowering.h"
#include "script/tree/pattern.h"

enum {
	MOST_ARGUMENT_NUMBER = 32,
	REGISTER_ARGUMENTS = 6, // in every convention; later ones may be on the stack
	ERRNO_COUNT = 134,
	ERRNO_NAME_BYTES = 16,
};

static int detail_of(const struct invocation *call)
{
	return call->node->builtin->detail;
}

// Passes a buffer if the result is a string, then the call's arguments, then `extra` unless it is nothing.
static struct value pass_to_runtime(struct lowering *lowering, const struct invocation *call,
				    enum runtime_call which, struct ir_value extra, uint32_t on_failure)
{
	struct ir_value passed[5];
	size_t count = 0;
	if (is_string(call->node)) {
		passed[count++] = need_buffer(lowering, call->buffer);
		passed[count++] = string_capacity(lowering);
	}
	for (size_t i = 0; i < call->node->list.count; i++)
		passed[count++] = operand(lowering, call->arguments[i]);
	if (extra.kind != IR_NOTHING)
		passed[count++] = extra;
	struct ir_value result = emit_call(lowering, IR_RUNTIME, which, on_failure, passed, count);
	return value_of(is_string(call->node) ? passed[0] : result);
}

static struct value runtime(struct lowering *lowering, const struct invocation *call)
{
	return pass_to_runtime(lowering, call, detail_of(call), NOTHING, IR_NO_LABEL);
}

static struct value raising(struct lowering *lowering, const struct invocation *call)
{
	return pass_to_runtime(lowering, call, detail_of(call), NOTHING, failure_label(lowering, call->node));
}

static struct value raise_error(struct lowering *lowering, const struct invocation *call)
{
	struct value result = pass_to_runtime(lowering, call, RUNTIME_RAISE, NOTHING, IR_NO_LABEL);
	emit_jump(lowering, failure_label(lowering, call->node));
	return result;
}

static struct value fact(struct lowering *lowering, const struct invocation *call)
{
	return pass_to_runtime(lowering, call, RUNTIME_FACT, constant(detail_of(call)), IR_NO_LABEL);
}

static struct value floating(struct lowering *lowering, const struct invocation *call)
{
	struct ir_value second = call->node->list.count > 1 ? call->arguments[1].ir : constant(0);
	return value_of(emit_runtime(lowering, RUNTIME_FLOATING, call->arguments[0].ir, second,
				     constant(detail_of(call))));
}

// Stylet's own, as the run starts.
static struct value time_zone(struct lowering *lowering, const struct invocation *call)
{
	struct tm local = { .tm_zone = "UTC" };
	tzset();
	localtime_r(&(time_t){ time(NULL) }, &local);
	return is_string(call->node) ? string_literal(lowering, local.tm_zone)
				     : value_of(constant(local.tm_gmtoff));
}

static struct value script_name(struct lowering *lowering, const struct invocation *call)
{
	(void)call;
	char *name = pool_format(lowering->compiler, "%s",
				 basename(lowering->compiler->options->name ?: "<input>"));
	return string_literal(lowering, strsep(&name, "."));
}

static struct value is_in_target(struct lowering *lowering, const struct invocation *call)
{
	(void)call;
	return value_of(constant(lowering->in_target));
}

static struct value command_line_bound(struct lowering *lowering, const struct invocation *call)
{
	lowering->compiler->script->reads_command_line = true;
	return fact(lowering, call);
}

static struct value run_command(struct lowering *lowering, const struct invocation *call)
{
	struct script *script = lowering->compiler->script;
	script->runs_commands = true;
	if (call->arguments[0].literal)
		vector_push(&script->literal_commands, text_copy(call->arguments[0].literal));
	return pass_to_runtime(lowering, call, RUNTIME_ORDER, constant(ORDER_COMMAND), IR_NO_LABEL);
}

static struct value switch_file(struct lowering *lowering, const struct invocation *call)
{
	(void)call;
	lowering->compiler->script->switches_files = true;
	return value_of(emit_runtime(lowering, RUNTIME_ORDER, operand(lowering, string_literal(lowering, "")),
				     constant(ORDER_NEXT_FILE)));
}

static struct value send_signal(struct lowering *lowering, const struct invocation *call)
{
	if (!lowering->compiler->options->may_change_program)
		compile_error(lowering->compiler, call->node->place,
			      "raise() changes the program, so it needs -g");
	return raising(lowering, call);
}

static struct value tokenize(struct lowering *lowering, const struct invocation *call)
{
	return pass_to_runtime(lowering, call, RUNTIME_TOKENIZE,
			       emit_load(lowering, in_scratch(SCRATCH_TOKENIZER)), IR_NO_LABEL);
}

// The parser has checked the pattern.
static struct value match(struct lowering *lowering, const struct invocation *call)
{
	struct regex *regex = lowering->compiler->regex;
	pattern_compile(regex, call->node->list.items[1]->text);
	struct ir_value text = operand(lowering, call->arguments[0]);
	struct ir_value work = emit_address(lowering, frame_allocate(lowering, regex_work_bytes(regex)));
	return value_of(emit_runtime(lowering, RUNTIME_REGEX_MATCH, text, string_capacity(lowering),
				     constant_address(lowering, regex, regex_bytes(regex)), work,
				     emit_load(lowering, in_scratch(SCRATCH_MATCH))));
}

static struct value from_match(struct lowering *lowering, const struct invocation *call)
{
	return pass_to_runtime(lowering, call, detail_of(call),
			       emit_load(lowering, in_scratch(SCRATCH_MATCH)),
			       failure_label(lowering, call->node));
}

static struct value instruction(struct lowering *lowering, const struct invocation *call)
{
	return value_of(emit_value(lowering, &(struct ir_instruction){ .op = detail_of(call) }));
}

static struct value from_context(struct lowering *lowering, const struct invocation *call)
{
	return value_of(emit_load(lowering, in_space(IR_IN_CONTEXT, (size_t)detail_of(call))));
}

static struct value is_exact(struct lowering *lowering, const struct invocation *call)
{
	return value_of(emit_compare(lowering, IR_EQUAL, from_context(lowering, call).ir, constant(0)));
}

static struct value from_header(struct lowering *lowering, const struct invocation *call)
{
	struct ir_value header =
		emit_load(lowering, in_space(IR_IN_CONTEXT, offsetof(struct script_context, shared)));
	return value_of(emit_load(lowering, at_pointer(header, (size_t)detail_of(call))));
}

static struct value point_name(struct lowering *lowering, const struct invocation *call)
{
	(void)call;
	return lowering->point ? string_literal(lowering, lowering->point)
			       : value_of(emit_load(lowering, in_scratch(SCRATCH_POINT)));
}

struct value read_site_text(struct lowering *lowering, enum site_text which, struct ir_value buffer)
{
	buffer = need_buffer(lowering, buffer);
	struct ir_value site = emit_value(lowering, &(struct ir_instruction){ .op = IR_SITE });
	emit_runtime(lowering, RUNTIME_SITE_TEXT, buffer, string_capacity(lowering), site, constant(which));
	return value_of(buffer);
}

static struct value site_text(struct lowering *lowering, const struct invocation *call)
{
	if (lowering->in_target)
		return read_site_text(lowering, detail_of(call), call->buffer);
	return detail_of(call) == SITE_POINT ? point_name(lowering, call) : string_literal(lowering, "");
}

// Where a sample or a watch has stopped the thread; otherwise 0. Their sites have the first numbers.
static struct value interrupted_at(struct lowering *lowering, const struct invocation *call)
{
	int64_t triggers = 0;
	(void)call;
	vector_each(point, &lowering->compiler->script->points)
		triggers += is_trigger_point(point);
	if (!triggers || !lowering->in_target)
		return value_of(constant(0));
	struct ir_value site = emit_value(lowering, &(struct ir_instruction){ .op = IR_SITE });
	struct ir_value is_trigger = emit_compare(lowering, IR_LESS, site, constant(triggers));
	return value_of(emit_arithmetic(lowering, IR_MULTIPLY, is_trigger,
					emit_value(lowering, &(struct ir_instruction){ .op = IR_PC })));
}

static struct ir_value extend(struct lowering *lowering, struct ir_value value, int64_t width, bool is_signed)
{
	if (width == 8)
		return value;
	return emit_value(lowering, &(struct ir_instruction){ .op = IR_EXTEND,
							      .a = value,
							      .width = (uint8_t)width,
							      .is_signed = is_signed });
}

// The library passes constant widths to this and the next.
static struct value narrow(struct lowering *lowering, const struct invocation *call)
{
	return value_of(
		extend(lowering, call->arguments[0].ir, call->arguments[1].ir.number, detail_of(call)));
}

static struct value peek(struct lowering *lowering, const struct invocation *call)
{
	struct ir_value address = call->arguments[0].ir;
	return value_of(emit_value(
		lowering,
		&(struct ir_instruction){ .op = IR_PEEK,
					  .a = address,
					  .width = (uint8_t)call->arguments[1].ir.number,
					  .is_signed = detail_of(call),
					  .label = bad_address_label(lowering, call->node, address) }));
}

static struct ir_value read_argument(struct lowering *lowering, const struct node *node, int64_t number)
{
	uint32_t on_fault = number > REGISTER_ARGUMENTS
				    ? error_label(lowering, node, "cannot read an argument on the stack")
				    : IR_NO_LABEL;
	return emit_value(lowering, &(struct ir_instruction){ .op = IR_ARGUMENT,
							      .index = (uint32_t)number - 1,
							      .label = on_fault });
}

static struct value argument(struct lowering *lowering, const struct invocation *call)
{
	struct ir_value wanted = call->arguments[0].ir;
	const char *complaint =
		pool_format(lowering->compiler, "arguments are numbered from 1 to %d", MOST_ARGUMENT_NUMBER);
	if (wanted.kind == IR_CONSTANT && wanted.number >= 1 && wanted.number <= MOST_ARGUMENT_NUMBER)
		return value_of(read_argument(lowering, call->node, wanted.number));
	if (wanted.kind == IR_CONSTANT && !lowering->is_unreachable)
		compile_error(lowering->compiler, reported_place(lowering, call->node), "%s", complaint);
	struct ir_value result = new_register(lowering);
	uint32_t found = new_label(lowering);
	for (int64_t number = 1; number <= MOST_ARGUMENT_NUMBER; number++) {
		uint32_t next = new_label(lowering);
		emit_branch(lowering, IR_UNEQUAL, wanted, constant(number), next);
		emit_move(lowering, result, read_argument(lowering, call->node, number));
		emit_jump(lowering, found);
		emit_label(lowering, next);
	}
	emit_jump(lowering, error_label(lowering, call->node, complaint));
	emit_label(lowering, found);
	return value_of(result);
}

static struct value named_register(struct lowering *lowering, const struct invocation *call)
{
	// By DWARF number: x86-64's general registers, and their low halves.
	static const char names[2][16][5] = {
		{ "rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp", "r8", "r9", "r10", "r11", "r12",
		  "r13", "r14", "r15" },
		{ "eax", "edx", "ecx", "ebx", "esi", "edi", "ebp", "esp", "r8d", "r9d", "r10d", "r11d",
		  "r12d", "r13d", "r14d", "r15d" },
	};
	struct value wanted = call->arguments[0];
	struct ir_value result = new_register(lowering);
	uint32_t found = new_label(lowering);
	for (uint32_t i = 0; i < 2 * COUNT(names[0]); i++) {
		uint32_t next = new_label(lowering), is_half = i / COUNT(names[0]),
			 number = i % COUNT(names[0]);
		struct value name = { .literal = names[is_half][number] };
		emit_branch(lowering, IR_UNEQUAL, compare_strings(lowering, wanted, name), constant(0), next);
		struct ir_value whole =
			emit_value(lowering, &(struct ir_instruction){ .op = IR_REGISTER, .index = number });
		emit_move(lowering, result, extend(lowering, whole, is_half ? 4 : 8, detail_of(call)));
		emit_jump(lowering, found);
		emit_label(lowering, next);
	}
	uint32_t unknown = new_label(lowering);
	emit_branch(lowering, IR_UNEQUAL,
		    compare_strings(lowering, wanted, (struct value){ .literal = "rip" }), constant(0),
		    unknown);
	emit_move(lowering, result, emit_value(lowering, &(struct ir_instruction){ .op = IR_PC }));
	emit_jump(lowering, found);
	emit_label(lowering, unknown);
	if (wanted.literal && !lowering->is_unreachable)
		compile_error(lowering->compiler, reported_place(lowering, call->node),
			      "unknown register '%s'; the general registers are rax to r15, and eax to r15d",
			      wanted.literal);
	emit_jump(lowering, error_label(lowering, call->node, "unknown register"));
	emit_label(lowering, found);
	return value_of(result);
}

// "" for a number that has no name.
static struct value errno_name(struct lowering *lowering, const struct invocation *call)
{
	char names[ERRNO_COUNT][ERRNO_NAME_BYTES] = { "" };
	for (int number = 1; number < ERRNO_COUNT; number++)
		snprintf(names[number], sizeof(names[number]), "%s", strerrorname_np(number) ?: "");
	struct ir_value number = call->arguments[0].ir;
	struct ir_value is_known =
		emit_arithmetic(lowering, IR_AND, emit_compare(lowering, IR_GREATER, number, constant(0)),
				emit_compare(lowering, IR_LESS, number, constant(ERRNO_COUNT)));
	struct address table =
		in_space(IR_IN_CONSTANTS, add_constant(lowering->builder, names, sizeof(names)));
	struct ir_value index = emit_arithmetic(lowering, IR_MULTIPLY, number, is_known);
	return value_of(emit_address(lowering, indexed(lowering, table, index, ERRNO_NAME_BYTES)));
}

static struct value about_frames(struct lowering *lowering, const struct invocation *call)
{
	lowering->compiler->script->backtrace_frames = (uint32_t)lowering->compiler->limits.backtrace_frames;
	return runtime(lowering, call);
}

static struct ir_value walk_stack(struct lowering *lowering, enum runtime_call call, struct ir_value fourth,
				  struct ir_value fifth)
{
	static const uint32_t stack_registers[] = { 7, 6, 3 }; // %rsp, %rbp and %rbx, by DWARF number
	struct ir_value from[COUNT(stack_registers)];
	for (size_t i = 0; i < COUNT(from); i++)
		from[i] = emit_value(
			lowering, &(struct ir_instruction){ .op = IR_REGISTER, .index = stack_registers[i] });
	lowering->compiler->script->backtrace_frames = (uint32_t)lowering->compiler->limits.backtrace_frames;
	return emit_runtime(lowering, call, from[0], from[1], from[2], fourth, fifth);
}

static struct value unwind(struct lowering *lowering, const struct invocation *call)
{
	return value_of(walk_stack(lowering, RUNTIME_UNWIND, call->arguments[0].ir, call->arguments[1].ir));
}

static void test_frames(struct lowering *lowering, uint32_t globs, enum caller_test test, uint32_t label)
{
	for (; globs; globs &= globs - 1) {
		struct ir_value site = emit_value(lowering, &(struct ir_instruction){ .op = IR_SITE });
		emit_branch(
			lowering, IR_EQUAL,
			walk_stack(lowering, RUNTIME_IS_CALLED, constant(test + __builtin_ctz(globs)), site),
			constant(0), label);
	}
}

void lower_stack_tests(struct lowering *lowering, const struct probe_point *point, uint32_t label)
{
	test_frames(lowering, point->constraints.callers,
		    point->form == FORM_INLINE ? TEST_OWN_FRAME : TEST_CALLER, label);
	test_frames(lowering, point->constraints.enclosers, TEST_ANY_FRAME, label);
}

const struct builtin builtins[] = {
	{ "pid", "", TYPE_LONG, 0, from_context, offsetof(struct script_context, pid) },
	{ "tid", "", TYPE_LONG, 0, from_context, offsetof(struct script_context, tid) },
	{ "target", "", TYPE_LONG, 0, from_header, offsetof(struct shared_header, target_pid) },
	{ "ppid", "", TYPE_LONG, 0, fact, HOST_PPID },
	{ "uid", "", TYPE_LONG, 0, fact, HOST_UID },
	{ "euid", "", TYPE_LONG, 0, fact, HOST_EUID },
	{ "gid", "", TYPE_LONG, 0, fact, HOST_GID },
	{ "egid", "", TYPE_LONG, 0, fact, HOST_EGID },
	{ "cpu", "", TYPE_LONG, 0, fact, HOST_CPU },
	{ "__arguments_start", "", TYPE_LONG, NEEDS_TARGET, command_line_bound, HOST_ARGUMENTS_START },
	{ "__arguments_end", "", TYPE_LONG, NEEDS_TARGET, command_line_bound, HOST_ARGUMENTS_END },
	{ "execname", "", TYPE_STRING, 0, runtime, RUNTIME_EXECNAME },
	{ "module_name", "", TYPE_STRING, 0, script_name, 0 },
	{ "user_mode", "", TYPE_LONG, 0, is_in_target, 0 },
	{ "input_byte", "", TYPE_LONG, 0, fact, HOST_INPUT },

	{ "gettimeofday_ns", "", TYPE_LONG, 0, instruction, IR_CLOCK },
	{ "get_cycles", "", TYPE_LONG, 0, instruction, IR_CYCLES },
	{ "__monotonic_offset", "", TYPE_LONG, 0, from_header,
	  offsetof(struct shared_header, clock.monotonic_offset) },
	{ "ctime", "l", TYPE_STRING, 0, runtime, RUNTIME_CTIME },
	{ "tz_gmtoff", "", TYPE_LONG, 0, time_zone, 0 },
	{ "tz_name", "", TYPE_STRING, 0, time_zone, 0 },

	{ "fp_add", "ll", TYPE_LONG, 0, floating, FLOATING_ADD },
	{ "fp_sub", "ll", TYPE_LONG, 0, floating, FLOATING_SUBTRACT },
	{ "fp_mul", "ll", TYPE_LONG, 0, floating, FLOATING_MULTIPLY },
	{ "fp_div", "ll", TYPE_LONG, 0, floating, FLOATING_DIVIDE },
	{ "fp_rem", "ll", TYPE_LONG, 0, floating, FLOATING_REMAINDER },
	{ "fp_sqrt", "l", TYPE_LONG, 0, floating, FLOATING_SQUARE_ROOT },
	{ "long_to_fp", "l", TYPE_LONG, 0, floating, FLOATING_FROM_INTEGER },
	{ "string_to_fp", "s", TYPE_LONG, 0, raising, RUNTIME_STRING_TO_DOUBLE },
	{ "fp32_to_fp64", "l", TYPE_LONG, 0, runtime, RUNTIME_FLOAT_TO_DOUBLE },

	{ "long_arg", "l", TYPE_LONG, NEEDS_ENTRY, argument, 0 },
	{ "returnval", "", TYPE_LONG, NEEDS_RETURN, instruction, IR_RESULT },
	{ "register", "s", TYPE_LONG, NEEDS_TARGET, named_register, true },
	{ "u_register", "s", TYPE_LONG, NEEDS_TARGET, named_register, false },
	{ "user_string_n", "ll", TYPE_STRING, NEEDS_TARGET, raising, RUNTIME_USER_STRING },
	{ "__peek_signed", "ll", TYPE_LONG, NEEDS_TARGET, peek, true },
	{ "__peek_unsigned", "ll", TYPE_LONG, NEEDS_TARGET, peek, false },
	{ "__signed", "ll", TYPE_LONG, 0, narrow, true },
	{ "__unsigned", "ll", TYPE_LONG, 0, narrow, false },

	{ "pn", "", TYPE_STRING, NAMES_POINT, point_name, 0 },
	{ "pp", "", TYPE_STRING, NAMES_SITE, site_text, SITE_POINT },
	{ "ppfunc", "", TYPE_STRING, 0, site_text, SITE_FUNCTION },
	{ "probemod", "", TYPE_STRING, 0, site_text, SITE_MODULE },

	{ "__interrupted_at", "", TYPE_LONG, 0, interrupted_at, 0 },
	{ "__unwind", "ll", TYPE_LONG, NEEDS_TARGET | UNWINDS, unwind, 0 },
	{ "__frame_at", "ll", TYPE_LONG, 0, about_frames, RUNTIME_FRAME_AT },
	{ "__token", "sl", TYPE_STRING, 0, about_frames, RUNTIME_NAME_TOKEN },
	{ "__name", "sl", TYPE_STRING, 0, about_frames, RUNTIME_NAME },

	{ "place_is_exact", "", TYPE_LONG, NEEDS_TARGET, is_exact,
	  offsetof(struct script_context, is_approximate) },
	{ "watch_set", "sll", TYPE_VOID, NEEDS_TARGET, lower_watch_call, WATCH_SET },
	{ "watch_clear", "sl", TYPE_LONG, NEEDS_TARGET, lower_watch_call, WATCH_CLEAR },

	{ "exit", "", TYPE_VOID, EXITS, runtime, RUNTIME_EXIT },
	{ "error", "s", TYPE_VOID, 0, raise_error, 0 },
	{ "system", "s", TYPE_VOID, PRINTS, run_command, 0 },
	{ "switch_file", "", TYPE_VOID, PRINTS, switch_file, 0 },
	{ "raise", "l", TYPE_VOID, NEEDS_TARGET, send_signal, RUNTIME_SIGNAL },
	{ "warn", "s", TYPE_VOID, PRINTS, runtime, RUNTIME_WARN },

	{ "strlen", "s", TYPE_LONG, 0, runtime, RUNTIME_STRLEN },
	{ "substr", "sll", TYPE_STRING, 0, runtime, RUNTIME_SUBSTR },
	{ "stringat", "sl", TYPE_LONG, 0, raising, RUNTIME_STRINGAT },
	{ "strpos", "ss", TYPE_LONG, 0, runtime, RUNTIME_STRPOS },
	{ "isinstr", "ss", TYPE_LONG, 0, runtime, RUNTIME_ISINSTR },
	{ "strtol", "sl", TYPE_LONG, 0, runtime, RUNTIME_STRTOL },
	{ "tokenize", "ss", TYPE_STRING, TOKENIZES, tokenize, 0 },
	{ "=~", "ss", TYPE_LONG, MATCHES, match, 0 },
	{ "ngroups", "", TYPE_LONG, MATCHES, from_match, RUNTIME_REGEX_GROUPS },
	{ "matched", "l", TYPE_STRING, MATCHES, from_match, RUNTIME_REGEX_GROUP },
	{ "str_replace", "sss", TYPE_STRING, 0, runtime, RUNTIME_STR_REPLACE },
	{ "text_strn", "sll", TYPE_STRING, 0, runtime, RUNTIME_TEXT_STR },
	{ "__errno_name", "l", TYPE_STRING, 0, errno_name, 0 },
	{ 0 },
};
