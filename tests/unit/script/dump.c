#include "dump.h"

#include <inttypes.h>

#include "runtime/calls.h"

static const char *const operations[] = {
	[IR_MOVE] = "move",
	[IR_ADD] = "add",
	[IR_SUBTRACT] = "subtract",
	[IR_MULTIPLY] = "multiply",
	[IR_DIVIDE] = "divide",
	[IR_REMAINDER] = "remainder",
	[IR_AND] = "and",
	[IR_OR] = "or",
	[IR_XOR] = "xor",
	[IR_SHIFT_LEFT] = "shift_left",
	[IR_SHIFT_RIGHT] = "shift_right",
	[IR_COMPARE] = "compare",
	[IR_EXTEND] = "extend",
	[IR_JUMP] = "jump",
	[IR_BRANCH] = "branch",
	[IR_ADDRESS] = "address",
	[IR_LOAD] = "load",
	[IR_STORE] = "store",
	[IR_PEEK] = "peek",
	[IR_ARGUMENT] = "argument",
	[IR_RESULT] = "result",
	[IR_REGISTER] = "register",
	[IR_SITE] = "site",
	[IR_VECTOR] = "vector",
	[IR_PC] = "pc",
	[IR_MODULE_BIAS] = "module_bias",
	[IR_MODULE_TLS] = "module_tls",
	[IR_POKE] = "poke",
	[IR_SET_REGISTER] = "set_register",
	[IR_SET_VECTOR] = "set_vector",
	[IR_CLOCK] = "clock",
	[IR_CYCLES] = "cycles",
	[IR_SHARD_ADD] = "shard_add",
	[IR_SHARD_SAMPLE] = "shard_sample",
	[IR_CALL] = "call",
	[IR_RUNTIME] = "runtime",
	[IR_RETURN] = "return",
};

static void dump_value(struct ir_value value, FILE *out)
{
	if (value.kind != IR_NOTHING)
		fprintf(out, " %s%" PRId64, value.kind == IR_VIRTUAL ? "r" : "", value.number);
}

static void dump_details(const struct ir_program *program, const struct ir_instruction *instruction,
			 FILE *out)
{
	static const char *const conditions[] = { "==", "!=", "<", "<=", ">", ">=" };
	static const char *const spaces[] = { "pointer", "frame", "constants", "globals",
					      "context", "pouch", "shard" };
#define X(name, function) #name,
	static const char *const runtime_calls[] = { RUNTIME_CALLS(X) };
#undef X
	switch (instruction->op) {
	case IR_COMPARE:
	case IR_BRANCH:
		fprintf(out, " %s", conditions[instruction->condition]);
		break;
	case IR_EXTEND:
	case IR_PEEK:
	case IR_POKE:
		fprintf(out, " %c%d", instruction->is_signed ? 's' : 'u', 8 * instruction->width);
		break;
	case IR_ADDRESS:
	case IR_LOAD:
	case IR_STORE:
		fprintf(out, " %s+%u", spaces[instruction->space], instruction->offset);
		break;
	case IR_SHARD_ADD:
	case IR_SHARD_SAMPLE:
		fprintf(out, " +%u%s", instruction->offset, instruction->index ? " log" : "");
		break;
	case IR_VECTOR:
		fprintf(out, " %u+%u", instruction->index, instruction->offset);
		break;
	case IR_ARGUMENT:
	case IR_REGISTER:
	case IR_MODULE_BIAS:
	case IR_MODULE_TLS:
	case IR_SET_REGISTER:
	case IR_SET_VECTOR:
		fprintf(out, " %u", instruction->index);
		break;
	case IR_CALL:
		fprintf(out, " %s", program->functions.items[instruction->index].name);
		break;
	case IR_RUNTIME:
		fprintf(out, " %s", runtime_calls[instruction->index]);
		break;
	default:
		break;
	}
}

void ir_dump_function(const struct ir_program *program, const struct ir_function *function, FILE *out)
{
	vector_each(instruction, &function->code) {
		if (instruction->op == IR_LABEL) {
			fprintf(out, "L%u:\n", instruction->label);
			continue;
		}
		if (instruction->result.kind == IR_VIRTUAL)
			fprintf(out, "r%" PRId64 " = ", instruction->result.number);
		fputs(operations[instruction->op], out);
		dump_details(program, instruction, out);
		dump_value(instruction->a, out);
		dump_value(instruction->b, out);
		for (uint32_t i = 0; i < instruction->argument_count; i++)
			dump_value(function->arguments.items[instruction->first_argument + i], out);
		if (instruction->label != IR_NO_LABEL)
			fprintf(out, " -> L%u", instruction->label);
		fputc('\n', out);
	}
}
