// What a module's debug information says: where its source's functions and lines are, and its variables'
// types and places. Also what needs no DWARF but serves the same probe points: USDT marks and PLT stubs.
//
// Addresses are the file's own, before any load bias. The information is untrusted. Nothing is read until it
// is asked for, and every pointer handed out lives until `debug_close`. Vectors are the caller's; results are
// appended to them. One thread at a time.
#pragma once

#include "symbols/module.h"

struct debug;

// Reads nothing yet. The module must outlive it.
struct debug *debug_open(struct module *module);
void debug_close(struct debug *debug);
// Finds the DWARF, in the module or in a separate file; fails with why there is none, and how to get it.
// Whatever needs DWARF calls this itself.
bool debug_require(struct debug *debug, struct error *err);
// The module as it was before it was stripped: a twin with the symbols of its separate debug file, in which
// to match and name functions. The module itself if it has its symbols, or there is no such file. Reads no
// DWARF.
struct module *debug_symbols(struct debug *debug);

// Types. Typedefs and qualifiers are seen through, and survive only in the name.

enum debug_type_kind {
	DEBUG_VOID,
	DEBUG_INTEGER, // up to 16 bytes
	DEBUG_BOOLEAN,
	DEBUG_ENUM,
	DEBUG_FLOAT, // IEEE 754 if of 4 or 8 bytes; see `is_x87` for 16
	DEBUG_POINTER,
	DEBUG_REFERENCE,
	DEBUG_ARRAY,  // of one dimension; the element may be an array. Also a SIMD vector
	DEBUG_STRUCT, // or class
	DEBUG_UNION,
	DEBUG_FUNCTION,
	DEBUG_OPAQUE, // complex numbers, pointers to members, and what is damaged
};

struct debug_type {
	enum debug_type_kind kind;
	const char *name; // as C would write it: "const char *", "size_t", "struct item [3]"
	uint64_t size;    // in bytes; 0 if unknown
	uint64_t count;   // an array's elements; 0 if unknown
	bool is_signed;
	bool is_character;  // char, signed char or unsigned char
	bool is_x87;        // long double
	bool is_big_endian; // as GCC's scalar_storage_order makes it
	bool is_atomic;
	bool is_incomplete; // a structure that is declared, but defined nowhere in the module
};

struct debug_member {
	const char *name; // NULL for an anonymous structure or union; for a base class, its name
	const struct debug_type *type;
	uint64_t offset; // in bytes
	// A bit-field is `bit_size` bits that start `bit_offset` (under 8) bits above the lowest of the byte
	// at `offset`. Both are 0 for other members.
	uint8_t bit_offset, bit_size;
	bool is_base;
	const char *unavailable; // why `offset` is not known, as for a virtual base; or NULL
};

struct debug_enumerator {
	const char *name;
	int64_t value;
};

// What a pointer or a reference points at, or an array's element. Never NULL; void for other kinds.
const struct debug_type *debug_target(struct debug *debug, const struct debug_type *type);
// A structure's or a union's own members, in order, without the static ones.
const struct debug_member *debug_members(struct debug *debug, const struct debug_type *type,
					 size_t *count_ret);
// Also looks in anonymous members and base classes; the offset is from the start of `type`. The failure lists
// the members that there are.
bool debug_find_member(struct debug *debug, const struct debug_type *type, const char *name,
		       struct debug_member *member_ret, struct error *err);
const struct debug_enumerator *debug_enumerators(struct debug *debug, const struct debug_type *type,
						 size_t *count_ret);
const struct debug_type *debug_pointer_to(struct debug *debug, const struct debug_type *type);
// For memory that nothing describes: a signed integer of 1, 2, 4 or 8 bytes, or else an array of bytes.
const struct debug_type *debug_type_of_size(struct debug *debug, uint64_t size);

// Locations. Registers are as they are when the site's instruction is about to run; at a return, as they are
// just after it.

enum debug_operation {
	DEBUG_CONSTANT,  // `value`
	DEBUG_REGISTER,  // all 64 bits of the general register `value`, an `enum gpr`
	DEBUG_LOAD_BIAS, // add an address in the file to get one in the process
	DEBUG_TLS_BLOCK, // where this thread's copy of the module's thread-local variables starts
	DEBUG_LOAD,      // `value` bytes (1, 2, 4 or 8) at `left`, zero-extended
	// The rest are `left OPERATION right`, on 64 bits, wrapping. A constant operand of one that commutes
	// is on the right.
	DEBUG_ADD,
	DEBUG_SUBTRACT,
	DEBUG_MULTIPLY,
	DEBUG_DIVIDE,    // signed; `right` is a constant above 0
	DEBUG_REMAINDER, // unsigned; `right` is a constant above 0
	DEBUG_AND,
	DEBUG_OR,
	DEBUG_XOR,
	DEBUG_SHIFT_LEFT, // in shifts, `right` is a constant under 64 or counts modulo 64
	DEBUG_SHIFT_RIGHT,
	DEBUG_SHIFT_RIGHT_SIGNED,
	DEBUG_EQUAL, // comparisons give 0 or 1
	DEBUG_NOT_EQUAL,
	DEBUG_LESS, // signed
	DEBUG_LESS_OR_EQUAL,
};

// A tree of at most a few hundred nodes.
struct debug_expression {
	enum debug_operation operation;
	int64_t value;
	const struct debug_expression *left, *right;
};

enum debug_piece_kind {
	PIECE_MISSING,  // optimised out, or padding
	PIECE_REGISTER, // the low bytes of a general register; whatever is above them is garbage
	PIECE_VECTOR,   // the low bytes of an xmm register, up to 16
	PIECE_MEMORY,   // at the address that `expression` gives
	PIECE_VALUE, // the low bytes (up to 8) of what `expression` gives, which may be a constant; read-only
};

struct debug_piece {
	enum debug_piece_kind kind;
	unsigned number;       // an `enum gpr`, or N of xmmN
	uint64_t offset, size; // in bytes, within the value
	const struct debug_expression *expression;
};

// The pieces are in order and cover the value without gaps; at least one is not missing. A value that is
// whole in memory has one piece, whose size is 0 if the type's is.
struct debug_location {
	const struct debug_piece *pieces;
	size_t count;
};

struct debug_value {
	const struct debug_type *type; // never NULL
	struct debug_location location;
	const char *unavailable; // NULL, or why there is no location, to follow "$x is unavailable: "
};

// Sites.

enum debug_site_kind {
	SITE_ENTRY,     // a function's first instruction
	SITE_INLINED,   // the start of an inlined copy
	SITE_STATEMENT, // any other instruction
};

struct debug_site {
	enum debug_site_kind kind;
	uint64_t address;
	const char *function; // the innermost, as in the source, with its namespaces and classes
	const char *file;     // where the function is declared, or where the statement is; "" if unknown
	unsigned line;        // likewise; 0 if unknown
};

typedef VECTOR(const struct debug_site *) debug_sites;

// "FUNCTION", "FUNCTION@FILE" or "FUNCTION@FILE:LINES". FUNCTION and FILE are globs; FILE matches a whole
// path or what follows any slash in it. LINES is `*`, `N`, `N-M`, or a list of these with commas; or, after
// `+` in place of `:`, the same counted from the function's declaration.
struct debug_pattern {
	const char *function;
	const char *file;  // or NULL
	const char *lines; // or NULL
	bool is_relative;
};

bool debug_parse_pattern(struct debug *debug, const char *text, struct debug_pattern *pattern_ret,
			 struct error *err);

// The site at the first instruction of one of the module's functions; it also stands for its return. Fails if
// the function has no debug information. Quickest in order of address.
bool debug_entry(struct debug *debug, uint64_t address, const struct debug_site **site_ret,
		 struct error *err);
// Whether an entry's or an inlined copy's function is declared in the pattern's file and spans one of its
// lines. The name is not looked at: `module_match` finds functions by name.
bool debug_site_matches(struct debug *debug, const struct debug_site *site,
			const struct debug_pattern *pattern);
// The inlined copies of matching functions, in order of address. Finding none is no failure.
bool debug_inlined(struct debug *debug, const struct debug_pattern *pattern, debug_sites *sites,
		   struct error *err);
typedef VECTOR(struct address_range) address_ranges;
// Appends the code of an inlined copy, with that of the copies within it.
void debug_inlined_code(const struct debug_site *site, address_ranges *ranges);
// Where each matching line starts, in each copy of each matching function, in order of address. Without
// LINES, the functions' first statements. Finding none is no failure, unless the reason is that the lines
// have no code; the message then names the nearest that do.
bool debug_statements(struct debug *debug, const struct debug_pattern *pattern, debug_sites *sites,
		      struct error *err);
// The caller checks that an instruction starts there.
bool debug_statement_at(struct debug *debug, uint64_t address, const struct debug_site **site_ret,
			struct error *err);

// Variables.

struct debug_variable {
	const char *name;
	bool is_parameter;
	struct debug_value value;
};

// The named parameters in order, and then the locals in scope (static ones too) from the outermost block
// inwards; one that is shadowed is left out. At an entry, locals that hold nothing yet are unavailable.
bool debug_variables(struct debug *debug, const struct debug_site *site,
		     const struct debug_variable **variables_ret, size_t *count_ret, struct error *err);
// The result of the function whose entry this is, as it returns. Its type may be void, with no location and a
// reason.
bool debug_return_value(struct debug *debug, const struct debug_site *entry, struct debug_value *value_ret,
			struct error *err);
// A global, a file's static or a thread-local: "NAME" or "NAME@FILE". The file of `near`, which may be NULL,
// is searched first. The location uses no register.
bool debug_global(struct debug *debug, const struct debug_site *near, const char *name,
		  struct debug_value *value_ret, struct error *err);
// The same by the symbol tables alone, which also have the statics of functions. The error's number is ENOENT
// if there is no such symbol.
bool debug_symbol_variable(struct debug *debug, const char *name, struct debug_value *value_ret,
			   struct error *err);
// An enumerator, with or without its scopes, as a value that cannot change. The error's number is ENOENT if
// there is none.
bool debug_constant(struct debug *debug, const char *name, struct debug_value *value_ret, struct error *err);
// "item", "struct item", "union u", "enum e", "class ns::c", a typedef or a base type; stars or "@FILE" may
// follow. The file of `near`, which may be NULL, is searched first.
bool debug_find_type(struct debug *debug, const struct debug_site *near, const char *name,
		     const struct debug_type **type_ret, struct error *err);

// Source lines.

struct debug_line {
	const char *file;
	unsigned line;
	uint64_t address; // where this piece of the line starts
};

// False if there is none. For a return address, ask about the byte before it.
bool debug_line_at(struct debug *debug, uint64_t address, struct debug_line *line_ret);

// What needs no DWARF.

struct debug_mark {
	const char *provider, *name;
	uint64_t address;
	uint64_t semaphore;                  // the address of a 16-bit counter, or 0
	const struct debug_value *arguments; // integers and floats; each has one piece, or is unavailable
	size_t argument_count;
};

// The USDT notes, in the file's order.
const struct debug_mark *debug_marks(struct debug *debug, size_t *count_ret);

struct debug_stub {
	uint64_t address, size; // calls arrive at `address`
	const char *name;       // the symbol that it leads to
};

// The stubs in .plt, .plt.sec and .plt.got that calls go through, in order of address.
const struct debug_stub *debug_stubs(struct debug *debug, size_t *count_ret);
