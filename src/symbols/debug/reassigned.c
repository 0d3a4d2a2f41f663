// LLVM forgets a parameter's first value if it is replaced before any instruction runs. In a local function
// no calling convention tells the truth, so this looks for signs of that.
#include "symbols/debug/calls.h"

const char OVERWRITTEN[] = "the compiler describes only a value that the function gives it later";
static const char MAYBE_OVERWRITTEN[] = "the compiler may describe a value that the function assigns to it, "
					"and the source does not rule that out";

// Where an argument comes among those in general registers, or in vectors, or on the stack; or -1.
static int64_t rank_of(struct origin origin, enum convention convention)
{
	static const enum gpr in_order[][6] = { [CONVENTION_SYSV] = { RDI, RSI, RDX, RCX, R8, R9 },
						[CONVENTION_MS] = { RCX, RDX, R8, R9, RSP, RSP } };
	if (origin.kind == FROM_VECTOR)
		return origin.offset;
	if (origin.kind == FROM_UNKNOWN || origin.base->operation != DEBUG_REGISTER)
		return -1;
	if (origin.kind != FROM_VALUE)
		return origin.base->value == RSP ? origin.offset : -1;
	for (int64_t i = 0; convention != CONVENTION_UNKNOWN && i < (int64_t)COUNT(in_order[0]); i++)
		if (in_order[convention][i] == (enum gpr)origin.base->value)
			return i;
	return -1;
}

// LLVM may drop parameters, but passes the rest in order. So of two that share a place or come in the wrong
// order, one was assigned the other.
static bool are_confused(struct debug *debug, enum convention convention, const struct debug_value *earlier,
			 const struct debug_value *later)
{
	struct origin a = origin_at(debug, earlier, 0), b = origin_at(debug, later, 0);
	unsigned registers = value_registers(earlier);
	if ((a.kind == FROM_VECTOR || expression_registers(a.base)) && same_origin(a, b))
		return true;
	if (registers && !(registers & GPR_BIT(RSP)) && registers == value_registers(later))
		return true;
	int64_t ranks[] = { rank_of(a, convention), rank_of(b, convention) };
	return a.kind == b.kind && ranks[1] >= 0 && ranks[0] > ranks[1];
}

static void drop_confused(struct debug *debug, const struct signature *signature, struct argument *arguments)
{
	for (size_t later = 0; later < signature->count; later++) {
		for (size_t i = 0; i < later; i++) {
			if (!are_confused(debug, signature->convention, &arguments[i].described,
					  &arguments[later].described))
				continue;
			arguments[i].value = value_unavailable(arguments[i].value.type, OVERWRITTEN);
			arguments[later].value = value_unavailable(arguments[later].value.type, OVERWRITTEN);
		}
	}
}

// The constant that every caller passes looks just like one that the first statement assigns; and before
// that, another parameter may have been given the old value.
static void drop_assigned(struct debug *debug, Dwarf_Die *function, uint64_t body, struct argument *arguments,
			  size_t count)
{
	bool doubts_all = false;
	for (int round = 0; round < 2; round++) {
		for (struct argument *argument = arguments; argument < arguments + count; argument++) {
			bool is_suspect = round ? doubts_all : !value_registers(&argument->value);
			if (argument->value.unavailable || !is_suspect ||
			    is_never_assigned(debug, function, body, &argument->die))
				continue;
			argument->value = value_unavailable(argument->value.type, MAYBE_OVERWRITTEN);
			doubts_all = true;
		}
	}
}

void drop_reassigned(struct debug *debug, Dwarf_Die *function, uint64_t body,
		     const struct signature *signature, struct argument *arguments)
{
	drop_confused(debug, signature, arguments);
	drop_assigned(debug, function, body, arguments, signature->count);
}
