// Where a function's arguments are when it is called, and its result when it returns. DWARF says neither:
// docs/debug-information.md tells what counts as proof.
#pragma once

#include "symbols/debug/internal.h"

// prologue.c

// What one byte is a copy of, in terms of the state at a function's entry.
struct origin {
	enum { FROM_UNKNOWN, FROM_VALUE, FROM_VECTOR, FROM_MEMORY } kind;
	bool is_masked;  // all but its lowest bit were cleared, which leaves a boolean as it was
	expression base; // the value, or the address
	int64_t offset;  // within the value, within all vector registers, or from the address
};

struct origin origin_in(struct debug *debug, const struct debug_piece *piece, uint64_t index);

struct prologue;

// Follows a function from its entry to an address, and on to the next branch or call. NULL if the straight
// way does not lead there.
struct prologue *prologue_follow(struct debug *debug, uint64_t entry, uint64_t until);
void prologue_free(struct prologue *prologue);
// Where a value that is at some place at that address was at the entry. `is_late` is set if this relies on a
// store that comes after the address.
struct debug_value prologue_trace_back(struct prologue *prologue, const struct debug_value *value,
				       bool *is_late);

// convention.c

enum convention { CONVENTION_SYSV, CONVENTION_MS, CONVENTION_COUNT, CONVENTION_UNKNOWN = CONVENTION_COUNT };

// Hands out the places of a function's arguments in turn.
struct passing {
	struct debug *debug;
	enum convention convention;
	enum family family;
	unsigned integers, vectors; // registers used
	uint64_t stack;             // bytes used
	bool promotes;              // the function has no prototype
	bool is_lost;               // an argument had a type whose passing is not known
};

struct passing passing_begin(struct debug *debug, enum convention convention, Dwarf_Die *function);
// Whether it is a float that is passed as a double.
bool is_promoted(const struct passing *passing, const struct debug_type *type);
struct debug_value passing_next(struct passing *passing, const struct debug_type *type);
struct debug_value passing_result(struct debug *debug, enum convention convention, Dwarf_Die *function);
bool passes_by_reference(struct debug *debug, enum convention convention, const struct debug_type *type);

// arguments.c

struct argument {
	Dwarf_Die die;
	struct debug_value value, described; // as concluded, and by its own location alone
	const char *misdescribed;            // why its location is wrong throughout the function; or NULL
};

struct signature {
	const struct argument *arguments; // all that the source has, named or not
	size_t count;
	enum convention convention;
	bool is_clone; // by its symbol
	bool has_symbol, is_exported;
};

const struct signature *signature_of(struct debug *debug, Dwarf_Die *function, uint64_t entry);
bool values_agree(struct debug *debug, const struct debug_value *part, const struct debug_value *whole);
struct origin origin_at(struct debug *debug, const struct debug_value *value, uint64_t offset);
bool same_origin(struct origin a, struct origin b);

// reassigned.c

extern const char OVERWRITTEN[];

// Makes unavailable the arguments of which LLVM may describe a later value.
void drop_reassigned(struct debug *debug, Dwarf_Die *function, uint64_t body,
		     const struct signature *signature, struct argument *arguments);

// source.c: false also where the source cannot tell. `body` is the first address after the prologue.
bool is_never_assigned(struct debug *debug, Dwarf_Die *function, uint64_t body, Dwarf_Die *parameter);

// variables.c

// A scope's children with a tag, in the source's order. One that a copy leaves out is given as its origin.
void scope_members(Dwarf_Die *scope, int tag, die_list *members);
