// Runs the instructions of an unwind entry. libdw would run them anew for each address, which is quadratic,
// and allocates by the highest register number, which a damaged entry can make gigabytes.
#pragma once

#include "base/cursor.h"
#include "protocol/backtrace.h"

enum { DWARF_RBX = 3, DWARF_RBP = 6, DWARF_RSP = 7, DWARF_R12 = 12, DWARF_RIP = 16, PRIMARY_OPCODE = 0xc0 };

// An FDE's instructions, and its CIE's.
struct frame_program {
	uint64_t address, size, code_alignment;
	int64_t data_alignment;
	struct cursor initial, instructions;
	bool is_signal_frame;
};

// At one address. Places are as in the agent's table, and only of the registers that a CFA is ever based on.
struct frame_rules {
	struct unwind_rule rule;
	int8_t return_address;
	bool rbp_is_at_rbp;
	enum { CFA_UNKNOWN, CFA_BY_REGISTER, CFA_BY_EXPRESSION } basis;
	uint16_t moved; // a bit for each general register whose caller's value is kept somewhere else
};

// The rules hold from the address up to the next visit's. False ends the run.
typedef bool rules_visitor(void *user, uint64_t address, const struct frame_rules *rules);

// From any damage on, the rules are all zero.
void frame_program_run(const struct frame_program *program, rules_visitor *visit, void *user);
