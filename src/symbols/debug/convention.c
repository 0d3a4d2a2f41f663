// Where the System V and the Microsoft calling conventions put a value. A type whose passing is in any doubt,
// or on which compilers have differed, has no place.
#include "symbols/debug/calls.h"

enum { MOST_PARTS = 10000, MS_REGISTERS = 4, SYSV_VECTORS = 8 };

// In the order in which one overrides another.
enum passing_class { CLASS_NONE, CLASS_VECTOR, CLASS_INTEGER, CLASS_MEMORY, CLASS_REFERENCE, CLASS_UNSURE };

struct classes {
	struct debug *debug;
	enum passing_class whole; // CLASS_NONE if it goes by `words`
	enum passing_class words[2];
	uint64_t alignment;
	bool has_gap[2]; // padding that no alignment explains
	bool has_x87, has_integer, has_atomic, has_empty_array;
	int budget;
};

static bool refers_to(Dwarf_Die *parameter, Dwarf_Die *object)
{
	Dwarf_Die type;
	if (!die_follow(parameter, DW_AT_type, &type) || dwarf_peel_type(&type, &type) != 0)
		return false;
	int tag = dwarf_tag(&type);
	return (tag == DW_TAG_reference_type || tag == DW_TAG_rvalue_reference_type) &&
	       die_follow(&type, DW_AT_type, &type) && dwarf_peel_type(&type, &type) == 0 &&
	       type.addr == object->addr;
}

// A destructor, or a constructor that copies or moves.
static bool manages_copies(Dwarf_Die *method, Dwarf_Die *object)
{
	const char *name = dwarf_diename(method), *class_name = dwarf_diename(object);
	if (!name || !class_name || name[0] == '~')
		return name && name[0] == '~';
	if (strlen(name) != strcspn(class_name, "<") || strncmp(name, class_name, strlen(name)) != 0)
		return false;
	die_each_child(parameter, method) {
		if (dwarf_tag(&parameter) == DW_TAG_formal_parameter &&
		    !die_flag(&parameter, DW_AT_artificial))
			return refers_to(&parameter, object);
	}
	return false;
}

// C++ passes an object by reference if copying or destroying it takes code.
static enum passing_class class_of_object(Dwarf_Die *object)
{
	uint64_t number;
	if (die_number(object, DW_AT_calling_convention, &number))
		return number == DW_CC_pass_by_reference ? CLASS_REFERENCE : CLASS_NONE;
	enum passing_class found = CLASS_NONE;
	die_each_child(child, object) {
		if (die_number(&child, DW_AT_virtuality, &number) && number)
			return CLASS_REFERENCE;
		if (dwarf_tag(&child) != DW_TAG_subprogram || !manages_copies(&child, object) ||
		    die_flag(&child, DW_AT_artificial) ||
		    (die_number(&child, DW_AT_defaulted, &number) && number == DW_DEFAULTED_in_class))
			continue;
		if (!die_flag(&child, DW_AT_deleted))
			return CLASS_REFERENCE;
		found = CLASS_UNSURE;
	}
	return found;
}

static void mark(struct classes *classes, uint64_t offset, uint64_t size, enum passing_class kind)
{
	classes->has_integer |= kind == CLASS_INTEGER;
	for (uint64_t word = offset / WORD; word < COUNT(classes->words) && word * WORD < offset + size;
	     word++)
		classes->words[word] = MAX(classes->words[word], kind);
}

// DWARF omits an unnamed bit-field, which shows only if what follows comes later than it had to.
static void mind_gap(struct classes *classes, uint64_t offset, uint64_t end, uint64_t next,
		     uint64_t alignment)
{
	if (next <= end || next - end < alignment)
		return;
	for (uint64_t word = (offset + end) / WORD;
	     word < COUNT(classes->has_gap) && word * WORD < offset + next; word++)
		classes->has_gap[word] = true;
}

// Both return the part's alignment.
static uint64_t classify_part(struct classes *classes, const struct debug_type *type, uint64_t offset,
			      int depth);

static uint64_t classify_members(struct classes *classes, const struct debug_type *type, uint64_t offset,
				 int depth)
{
	Dwarf_Die die;
	type_die(type, &die);
	uint64_t alignment, end = 0;
	if (!die_number(&die, DW_AT_alignment, &alignment) || !alignment)
		alignment = 1;
	enum passing_class own = type->is_incomplete ? CLASS_UNSURE : class_of_object(&die);
	if (own == CLASS_REFERENCE && !depth) {
		classes->whole = own;
		return alignment;
	}
	classes->whole = MAX(classes->whole, own);
	size_t count;
	const struct debug_member *members = debug_members(classes->debug, type, &count);
	for (size_t i = 0; i < count && classes->budget > 0; i++) {
		const struct debug_member *member = &members[i];
		uint64_t size = member->type->size, wanted = MAX(size, 1);
		if (member->unavailable) {
			classes->whole = CLASS_UNSURE;
		} else if (member->bit_size) {
			size = (member->bit_offset + member->bit_size + 7U) / 8;
			mark(classes, offset + member->offset, size, CLASS_INTEGER);
		} else {
			wanted = classify_part(classes, member->type, offset + member->offset, depth + 1);
		}
		mind_gap(classes, offset, end, member->offset, wanted);
		end = MAX(end, member->offset + size);
		alignment = MAX(alignment, wanted);
	}
	// An empty class has one byte.
	mind_gap(classes, offset, MAX(end, 1), type->size, alignment);
	return alignment;
}

static uint64_t classify_part(struct classes *classes, const struct debug_type *type, uint64_t offset,
			      int depth)
{
	Dwarf_Die die;
	uint64_t alignment = 1;
	bool is_simd = type_die(type, &die) && dwarf_hasattr(&die, DW_AT_GNU_vector);
	bool is_wide_float =
		type->kind == DEBUG_FLOAT && !type->is_x87 && type->size != 4 && type->size != WORD;
	classes->has_atomic |=
		type->is_atomic && (depth || type->kind == DEBUG_STRUCT || type->kind == DEBUG_UNION);
	if (--classes->budget <= 0 || depth > MOST_NESTING || is_simd || is_wide_float ||
	    type->kind == DEBUG_OPAQUE || type->kind == DEBUG_VOID || type->kind == DEBUG_FUNCTION) {
		classes->whole = CLASS_UNSURE;
	} else if (type->kind == DEBUG_STRUCT || type->kind == DEBUG_UNION) {
		alignment = classify_members(classes, type, offset, depth);
	} else if (type->kind == DEBUG_ARRAY) {
		const struct debug_type *element = debug_target(classes->debug, type);
		classes->has_empty_array |= !type->count;
		for (uint64_t i = 0; i < MIN(type->count, VECTOR_BYTES); i++)
			alignment = classify_part(classes, element, offset + i * element->size, depth + 1);
	} else {
		alignment = MAX(type->size, 1);
		classes->has_x87 |= type->is_x87;
		if (offset & (type->size - 1))
			classes->whole = MAX(classes->whole, CLASS_MEMORY);
		mark(classes, offset, type->size, type->kind == DEBUG_FLOAT ? CLASS_VECTOR : CLASS_INTEGER);
	}
	return alignment;
}

static bool is_aggregate(const struct debug_type *type)
{
	return type->kind == DEBUG_STRUCT || type->kind == DEBUG_UNION || type->kind == DEBUG_ARRAY;
}

// GCC passes an unnamed bit-field as an integer, and LLVM ignores it. LLVM puts a structure with a flexible
// array in memory, and GCC ignores that. Integers that share a union with a long double may take it out of
// memory.
static bool is_in_doubt(const struct classes *classes)
{
	for (size_t i = 0; i < COUNT(classes->words); i++)
		if (classes->has_gap[i] && classes->words[i] == CLASS_VECTOR)
			return true;
	return classes->has_empty_array || (classes->has_x87 && classes->has_integer);
}

static struct classes classify(struct debug *debug, const struct debug_type *type, enum family family)
{
	struct classes classes = { .debug = debug, .budget = MOST_PARTS };
	// Rust promises nothing, but passes scalars as C does.
	if (!type->size || family == FAMILY_OTHER ||
	    (family == FAMILY_RUST && (is_aggregate(type) || type->size > WORD))) {
		classes.whole = CLASS_UNSURE;
		return classes;
	}
	uint64_t alignment = classify_part(&classes, type, 0, 0);
	classes.alignment = MAX(alignment, WORD);
	if (classes.whole == CLASS_NONE && type->size <= VECTOR_BYTES && is_in_doubt(&classes))
		classes.whole = CLASS_UNSURE;
	if (classes.whole == CLASS_NONE && (type->size > VECTOR_BYTES || classes.has_x87))
		classes.whole = CLASS_MEMORY;
	// LLVM puts such an aggregate in memory, where the psABI and GCC use registers.
	Dwarf_Die die;
	if (classes.whole == CLASS_NONE && classes.has_atomic && type_die(type, &die) &&
	    die_producer(&die) != BY_GCC)
		classes.whole = CLASS_UNSURE;
	if (classes.whole == CLASS_NONE && (!classes.words[0] || (type->size > WORD && !classes.words[1])))
		classes.whole = CLASS_UNSURE;
	return classes;
}

static struct debug_piece in_register(unsigned gpr)
{
	return (struct debug_piece){ .kind = PIECE_REGISTER, .size = WORD, .number = gpr };
}

static struct debug_piece in_vector(unsigned number)
{
	return (struct debug_piece){ .kind = PIECE_VECTOR, .size = WORD, .number = number };
}

// In the memory that a piece holds the address of.
static struct debug_value value_behind(struct debug *debug, const struct debug_type *type,
				       struct debug_piece piece)
{
	expression address = piece.kind == PIECE_REGISTER ? make_register(debug, piece.number)
							  : make_load(debug, piece.expression, WORD);
	return value_in(debug, type, (struct debug_piece){ .kind = PIECE_MEMORY, .expression = address });
}

static struct debug_piece take_stack(struct passing *passing, uint64_t size, uint64_t alignment)
{
	uint64_t offset = ROUND_UP(passing->stack, alignment);
	passing->stack = offset + ROUND_UP(size, WORD);
	expression address = make_with(passing->debug, DEBUG_ADD, make_register(passing->debug, RSP),
				       (int64_t)(WORD + offset));
	return (struct debug_piece){ .kind = PIECE_MEMORY, .expression = address };
}

static bool fits_ms_register(const struct debug_type *type, const struct classes *classes)
{
	return classes->whole != CLASS_REFERENCE && type->size <= WORD && !(type->size & (type->size - 1));
}

static struct debug_value next_for_ms(struct passing *passing, const struct debug_type *type,
				      const struct classes *classes)
{
	static const uint8_t registers[MS_REGISTERS] = { RCX, RDX, R8, R9 };
	bool fits = fits_ms_register(type, classes);
	uint64_t position = passing->stack / WORD;
	struct debug_piece piece = take_stack(passing, WORD, WORD);
	if (position < MS_REGISTERS)
		piece = fits && type->kind == DEBUG_FLOAT ? in_vector((unsigned)position)
							  : in_register(registers[position]);
	return fits ? value_in(passing->debug, type, piece) : value_behind(passing->debug, type, piece);
}

static struct debug_value lose_track(struct passing *passing, const struct debug_type *type)
{
	passing->is_lost = true;
	return value_unavailable(type, "it is not known how compilers pass its type");
}

static struct debug_value next_for_sysv(struct passing *passing, const struct debug_type *type,
					const struct classes *classes)
{
	const struct calling_convention *sysv = &sysv_convention;
	if (classes->whole == CLASS_REFERENCE)
		return value_behind(passing->debug, type,
				    passing->integers < sysv->argument_count
					    ? in_register(sysv->arguments[passing->integers++])
					    : take_stack(passing, WORD, WORD));
	unsigned integers = (classes->words[0] == CLASS_INTEGER) + (classes->words[1] == CLASS_INTEGER);
	unsigned vectors = (classes->words[0] == CLASS_VECTOR) + (classes->words[1] == CLASS_VECTOR);
	if (classes->whole == CLASS_NONE && passing->integers + integers <= sysv->argument_count &&
	    passing->vectors + vectors <= SYSV_VECTORS) {
		piece_list pieces = { 0 };
		for (unsigned i = 0; i < integers + vectors; i++)
			vector_push(&pieces, classes->words[i] == CLASS_INTEGER
						     ? in_register(sysv->arguments[passing->integers++])
						     : in_vector(passing->vectors++));
		return value_from_pieces(passing->debug, type, &pieces);
	}
	// A packed structure does not say so, and LLVM long aligned __int128 to 8 bytes.
	if (classes->alignment > WORD && !type->is_x87)
		return lose_track(passing, type);
	return value_in(passing->debug, type, take_stack(passing, type->size, classes->alignment));
}

bool is_promoted(const struct passing *passing, const struct debug_type *type)
{
	return passing->promotes && type->kind == DEBUG_FLOAT && type->size < WORD;
}

struct debug_value passing_next(struct passing *passing, const struct debug_type *type)
{
	struct classes classes = classify(passing->debug, type, passing->family);
	if (passing->is_lost || classes.whole == CLASS_UNSURE)
		return lose_track(passing, type);
	struct debug_value value =
		(passing->convention == CONVENTION_MS ? next_for_ms : next_for_sysv)(passing, type, &classes);
	return is_promoted(passing, type) ? value_unavailable(type, "it is passed as a double") : value;
}

bool passes_by_reference(struct debug *debug, enum convention convention, const struct debug_type *type)
{
	struct classes classes = classify(debug, type, FAMILY_CXX);
	return convention == CONVENTION_MS ? !fits_ms_register(type, &classes)
					   : classes.whole == CLASS_REFERENCE;
}

struct debug_value passing_result(struct debug *debug, enum convention convention, Dwarf_Die *function)
{
	const struct debug_type *type = type_of(debug, function);
	if (type->kind == DEBUG_VOID)
		return value_unavailable(type, "the function returns nothing");
	struct classes classes = classify(debug, type, die_family(function));
	bool is_ms = convention == CONVENTION_MS;
	if (is_ms && type->kind == DEBUG_INTEGER && type->size == VECTOR_BYTES)
		return value_in(debug, type, in_vector(0));
	if (classes.whole == CLASS_UNSURE || (is_ms && !is_aggregate(type) && type->size > WORD))
		return value_unavailable(type, "it is not known how the compiler returns its type");
	if (!is_ms && classes.has_x87 && type->size <= VECTOR_BYTES && classes.whole != CLASS_REFERENCE)
		return value_unavailable(type, "it is in a register of the x87, which Stylet does not read");
	if (is_ms ? !fits_ms_register(type, &classes) : classes.whole != CLASS_NONE)
		return value_behind(debug, type, in_register(RAX));
	if (is_ms)
		return value_in(debug, type, type->kind == DEBUG_FLOAT ? in_vector(0) : in_register(RAX));
	piece_list pieces = { 0 };
	for (unsigned i = 0; i < COUNT(classes.words) && classes.words[i]; i++) {
		bool is_second = i && classes.words[0] == classes.words[1];
		vector_push(&pieces, classes.words[i] == CLASS_INTEGER ? in_register(is_second ? RDX : RAX)
								       : in_vector(is_second));
	}
	return value_from_pieces(debug, type, &pieces);
}

struct passing passing_begin(struct debug *debug, enum convention convention, Dwarf_Die *function)
{
	struct passing passing = { .debug = debug, .convention = convention, .family = die_family(function) };
	struct debug_value result = passing_result(debug, convention, function);
	if (result.unavailable) {
		passing.is_lost = result.type->kind != DEBUG_VOID &&
				  (!result.type->is_x87 || convention == CONVENTION_MS);
	} else if (result.location.pieces[0].kind == PIECE_MEMORY) {
		// The address for the result goes first.
		passing.integers = 1;
		passing.stack = convention == CONVENTION_MS ? WORD : 0;
	}
	passing.promotes = passing.family == FAMILY_C && !die_flag(function, DW_AT_prototyped);
	return passing;
}
