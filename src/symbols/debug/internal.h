// What the files of this folder share.
#pragma once

#include <dwarf.h>
#include <stddef.h>
#include <sys/param.h>

#include <libiberty/hashtab.h>

#include "arch/x86_64/convention.h"
#include "symbols/debug/debug.h"
#include "symbols/internal.h"

// Of entries within entries, and of types that refer to types. What lies deeper is taken for damage.
enum { MOST_NESTING = 100 };

enum { WORD = 8, VECTOR_BYTES = 16, VECTOR_COUNT = 16 };

// Several statements may start at one address, with no instruction between them. GCC numbers them from 0,
// and says which location a variable has in each of these views.
struct moment {
	uint64_t address, view;
};

// That in which the instruction itself runs.
#define LAST_VIEW UINT32_MAX

static inline bool is_before(struct moment a, struct moment b)
{
	return a.address != b.address ? a.address < b.address : a.view < b.view;
}

// Code that belongs to a unit or a function.
struct span {
	uint64_t address, size;
	Dwarf_Die die;
};

typedef VECTOR(struct span) span_list;
typedef VECTOR(Dwarf_Die) die_list;

// A type or a variable outside any function.
struct named {
	uint64_t hash;
	const char *name; // with its namespaces and classes
	Dwarf_Die die;
};

typedef VECTOR(struct named) named_list;

// A function, with its own code or inlined somewhere.
struct copy {
	Dwarf_Die die;
	Dwarf_Die outer; // the function whose frame it runs in
};

// Where a function's source starts.
struct definition {
	uint64_t line;
	const char *file;
};

struct unit {
	Dwarf_Die die;
	struct {
		bool code, prefixes, names, definitions;
	} built;
	span_list functions; // sorted
	VECTOR(struct copy) inlined;
	die_list sources;                      // the functions that it defines
	VECTOR(struct definition) definitions; // the same, sorted
	named_list names;                      // sorted
	die_list imports;
	unsigned last_search;
};

struct site {
	struct debug_site public;
	struct copy copy;
	uint64_t view;
	const struct debug_variable *variables;
	size_t variable_count;
};

// A slot of the global offset table that the loader fills with a symbol's address.
struct symbol_slot {
	uint64_t key;
	uint64_t address;
	const char *name;
	uint64_t resolver; // of an IFUNC in the module itself, which leaves the slot without a name
};

typedef VECTOR(struct symbol_slot) slot_list;

struct data_symbol {
	uint64_t hash, address;
	const char *name;
	bool is_global;
	uint64_t size;
};

enum reference_kind { REFERENCE_CALL, REFERENCE_JUMP, REFERENCE_ADDRESS };

// An instruction that calls a function, or takes its address.
struct reference {
	uint64_t target, after;
	enum reference_kind kind;
};

struct debug {
	struct module *module;
	struct module *with_symbols; // or NULL
	struct {
		bool separate, dwarf, eh_frame, symbols, units, names, marks, stubs, slots, data_symbols,
			references;
	} built;
	VECTOR(void *) kept;

	Elf *separate;
	char *separate_path;
	char *mismatch; // a separate file that belongs to another build
	Elf *shared_elf;
	Dwarf *dwarf, *shared; // `shared` is what dwz moved out of several files
	struct error why_none;
	Dwarf_CFI *eh_frame;
	struct {
		const struct function *function;
		int64_t size;
	} measured; // the last answer of `frame_size`

	die_list unit_dies;
	span_list unit_spans; // sorted
	VECTOR(struct unit *) indexed;
	htab_t units, types, prefixes, entries, signatures,
		sources; // by an entry's place in memory, or by address
	htab_t expressions;
	named_list names; // of all units, sorted
	unsigned searches;

	VECTOR(struct debug_mark) marks;
	VECTOR(struct debug_stub) stubs;
	slot_list slots;      // by their own address
	slot_list data_slots; // by the address of the module's own definition
	VECTOR(struct data_symbol) data_symbols;
	VECTOR(struct reference) references;
};

// debug.c

// Frees the block when the debug information is closed.
void *debug_keep(struct debug *debug, void *block) __attribute__((returns_nonnull));
#define debug_new(debug, type) ((type *)debug_keep(debug, allocate(1, sizeof(type))))
#define debug_text(debug, ...) ((const char *)debug_keep(debug, text_format(__VA_ARGS__)))
void *map_get(htab_t map, uintptr_t key);
void map_put(htab_t map, uintptr_t key, const void *value);
// The contents of a section, or of its `.dwo` or `.zdebug` form.
struct cursor elf_section(Elf *elf, const char *name);

// files.c

void debug_close_files(struct debug *debug);

// units.c

#define die_each_child(child, parent)                                                      \
	for (Dwarf_Die child, *more_ = dwarf_child(parent, &child) ? NULL : &child; more_; \
	     more_ = dwarf_siblingof(&child, &child) ? NULL : &child)

// These look through abstract origins and specifications.
bool die_number(Dwarf_Die *die, unsigned attribute, uint64_t *number_ret);
bool die_flag(Dwarf_Die *die, unsigned attribute);
bool die_follow(Dwarf_Die *die, unsigned attribute, Dwarf_Die *other_ret);
const char *die_file(Dwarf_Die *die);
unsigned die_line(Dwarf_Die *die);
// The entry that a copy was made from, or the entry itself.
Dwarf_Die die_origin(Dwarf_Die die);
bool die_start(struct debug *debug, Dwarf_Die *die, struct moment *start_ret);

enum producer { BY_GCC, BY_LLVM, BY_GO, BY_OTHER };
enum family { FAMILY_C, FAMILY_CXX, FAMILY_RUST, FAMILY_OTHER };

enum producer die_producer(Dwarf_Die *die);
enum family die_family(Dwarf_Die *die);

const die_list *debug_units(struct debug *debug);
// The unit that holds an entry; for a skeleton, the split unit that it stands for.
struct unit *unit_of(struct debug *debug, Dwarf_Die *die);
struct unit *unit_with_code(struct debug *debug, Dwarf_Die *die);
const struct span *span_at(const span_list *spans, uint64_t address);
bool debug_function_at(struct debug *debug, uint64_t address, Dwarf_Die *function_ret, struct error *err);
// The blocks and inlined copies that hold an address, from the function inwards.
void scopes_at(Dwarf_Die function, uint64_t address, die_list *scopes);

// names.c

// With its namespaces and classes; NULL if it has none.
const char *die_qualified_name(struct debug *debug, Dwarf_Die *die);
// Finds what a declaration of a structure stands for.
bool find_definition(struct debug *debug, Dwarf_Die *declaration, Dwarf_Die *definition_ret);

// lines.c

struct row {
	struct moment at;
	const char *file;
	unsigned line;
	size_t order; // for the caller's use
	bool is_statement, ends_prologue, ends_sequence;
};

struct rows {
	Dwarf_Lines *lines;
	size_t count, next;
	struct moment last;
};

// Starts at the first row at or after an address, in the unit that holds an entry.
struct rows rows_from(Dwarf_Die *die, uint64_t address);
bool rows_next(struct rows *rows, struct row *row_ret);
// Where the first statement of a function's body is.
struct moment body_start(Dwarf_Die *function, uint64_t entry);
bool file_matches(const char *glob, const char *path);
// Whether the pattern names one of the lines from `first` to `last` of a function declared at `declared`.
bool lines_match(const struct debug_pattern *pattern, unsigned declared, unsigned first, unsigned last);

// types.c

// The type that an entry has: void if it names none.
const struct debug_type *type_of(struct debug *debug, Dwarf_Die *die);
const struct debug_type *type_from(struct debug *debug, Dwarf_Die *type);
const struct debug_type *type_for_number(struct debug *debug, unsigned size, bool is_signed, bool is_float);
// False for a type that no entry describes.
bool type_die(const struct debug_type *type, Dwarf_Die *die_ret);

// type_names.c

const char *type_spelling(struct debug *debug, Dwarf_Die *type);
// An array's length in each dimension; 0 where unknown. Returns how many there are.
enum { MOST_DIMENSIONS = 16 };
size_t array_dimensions(Dwarf_Die *array, uint64_t counts[MOST_DIMENSIONS]);

// expression.c. Equal expressions are the same pointer. NULL is one that is unknown or too large, and
// spreads to whatever is built from it.

typedef const struct debug_expression *expression;

htab_t expression_table(void);
expression make_leaf(struct debug *debug, enum debug_operation operation, int64_t value);
expression make_load(struct debug *debug, expression address, uint64_t size);
expression make_binary(struct debug *debug, enum debug_operation operation, expression left,
		       expression right);
expression make_with(struct debug *debug, enum debug_operation operation, expression left, int64_t right);
// Extends the low bytes to all eight.
expression make_extended(struct debug *debug, expression value, uint64_t size, bool is_signed);
// Takes off a constant that is added.
expression expression_base(expression sum, int64_t *offset_ret);
// The general registers that it reads, a bit for each.
unsigned expression_registers(expression tree);

static inline expression make_constant(struct debug *debug, int64_t value)
{
	return make_leaf(debug, DEBUG_CONSTANT, value);
}

static inline expression make_register(struct debug *debug, enum gpr gpr)
{
	return make_leaf(debug, DEBUG_REGISTER, gpr);
}

static inline expression make_file_address(struct debug *debug, uint64_t address)
{
	return make_with(debug, DEBUG_ADD, make_leaf(debug, DEBUG_LOAD_BIAS, 0), (int64_t)address);
}

// location.c

typedef VECTOR(struct debug_piece) piece_list;

// Where a location is asked for.
struct viewpoint {
	Dwarf_Die *function; // whose frame it is; NULL for a global
	struct moment at;
	bool is_entry;
};

// One of a variable's DWARF expressions, and where it holds.
struct description {
	Dwarf_Die variable;
	Dwarf_Attribute attribute;
	Dwarf_Op *operations;
	size_t count;
	struct moment start, end;
	bool is_from_list;
};

extern const char OPTIMISED_OUT[], DAMAGED[];

struct debug_value value_unavailable(const struct debug_type *type, const char *why);
// Takes the pieces, and makes them cover the type exactly.
struct debug_value value_from_pieces(struct debug *debug, const struct debug_type *type, piece_list *pieces);
struct debug_value value_in(struct debug *debug, const struct debug_type *type, struct debug_piece piece);
// A bit for each general register that it depends on, and above these for each vector register.
#define VECTOR_BIT(number) (1U << (GPR_COUNT + (number)))
unsigned value_registers(const struct debug_value *value);
bool description_at(Dwarf_Die *variable, unsigned attribute, struct moment at, struct description *found_ret);
// The one that starts soonest at or after an address.
bool description_first(Dwarf_Die *variable, uint64_t from, struct description *found_ret);
// Also knows constants.
struct debug_value value_at(struct debug *debug, Dwarf_Die *variable, const struct viewpoint *viewpoint);
// The canonical frame address, or NULL.
expression frame_address(struct debug *debug, uint64_t address);
// How far the function at the address keeps the stack pointer below the return address for most of its code.
enum { FRAME_VARIES = -1 };
int64_t frame_size(struct debug *debug, uint64_t address);
// Whether the function has no frame at the address, although it has one elsewhere.
bool is_outside_frame(struct debug *debug, uint64_t address);
// Whether it counts from rsp or rbp, as they are in the finished frame, rather than from the frame address.
bool assumes_frame(const struct description *description, Dwarf_Die *function);

// evaluate.c

struct debug_value evaluate(struct debug *debug, const struct debug_type *type,
			    struct description *description, const struct viewpoint *viewpoint);
// For a frame base or a frame address; NULL if it is not known.
expression evaluate_address(struct debug *debug, struct description *description,
			    const struct viewpoint *viewpoint);
void push_constant_bytes(struct debug *debug, piece_list *pieces, const uint8_t *bytes, uint64_t size);

// linkage.c

// Where the variable that the module defines at an address really is: the program may have a copy of a
// library's, which is then the one in use.
expression variable_address(struct debug *debug, uint64_t address);
// Of a variable that the module uses, by its symbol; or NULL.
expression symbol_address(struct debug *debug, const char *name, bool must_be_global);
