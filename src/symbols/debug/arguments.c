// Finds a function's arguments at its first instruction.
//
// Each parameter's first location is traced back through the prologue. If that location holds before the body
// starts, it is proof. If it holds only later, the body may have assigned to the parameter by then, so the
// calling convention must agree. The convention, in turn, is believed only once locations have shown it.
#include "symbols/debug/calls.h"
#include "symbols/spelling.h"

enum {
	ARGUMENT_GPRS = GPR_BIT(RDI) | GPR_BIT(RSI) | GPR_BIT(RDX) | GPR_BIT(RCX) | GPR_BIT(R8) | GPR_BIT(R9),
	ARGUMENT_VECTORS = 8,
	MS_HOME_BYTES = 32,
	MOST_ARGUMENTS = 256,
	MOST_BYTES_COMPARED = 64,
	CONVENTION_LLVM_WIN64 = 0xc1,
	CONVENTION_LLVM_SYSV = 0xc2,
};

static const char UNTRACED[] =
	"its place is known only later in the function, and cannot be traced back to the entry";

static const char BY_REFERENCE[] =
	"it is passed by reference, and the compiler misstates where the reference is";
static const char PROMOTED[] = "its function has no prototype, so it arrives as a double, and the compiler "
			       "describes a float";

struct finding {
	struct debug_value value;
	bool is_proof;
	// GCC loses track of the address of a structure that Microsoft's convention passes by reference, and
	// names some register that holds it for a while.
	bool is_untracked;
	bool is_unconverted; // GCC says that a float is where it has arrived as a double
	struct debug_value by_convention[CONVENTION_COUNT];
	int64_t home_slot; // how far above the stack pointer Microsoft's convention has room for it
};

struct inquiry {
	struct debug *debug;
	Dwarf_Die *function;
	uint64_t entry;
	struct moment body;
	enum producer producer;
	bool is_conventional; // neither the compiler nor the source can have chosen some third convention
	unsigned argument_gprs;
	struct prologue *prologue;
	uint64_t prologue_end;
};

bool same_origin(struct origin a, struct origin b)
{
	return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

struct origin origin_at(struct debug *debug, const struct debug_value *value, uint64_t offset)
{
	for (size_t i = 0; i < value->location.count; i++) {
		const struct debug_piece *piece = &value->location.pieces[i];
		if (range_holds(piece->offset, piece->size, offset))
			return origin_in(debug, piece, offset - piece->offset);
	}
	return (struct origin){ 0 };
}

bool values_agree(struct debug *debug, const struct debug_value *part, const struct debug_value *whole)
{
	bool has_any = false;
	for (uint64_t offset = 0; offset < MIN(part->type->size, MOST_BYTES_COMPARED); offset++) {
		struct origin origin = origin_at(debug, part, offset);
		if (origin.kind != FROM_UNKNOWN && !same_origin(origin, origin_at(debug, whole, offset)))
			return false;
		has_any |= origin.kind != FROM_UNKNOWN;
	}
	return has_any;
}

// How far above the stack pointer an address is, or -1.
static int64_t stack_offset(expression address)
{
	int64_t offset;
	expression base = expression_base(address, &offset);
	return base->operation == DEBUG_REGISTER && base->value == RSP && offset >= 0 ? offset : -1;
}

static bool caller_supplies(const struct inquiry *inquiry, expression tree, bool is_address)
{
	if (is_address && stack_offset(tree) >= WORD)
		return true;
	if (tree->operation == DEBUG_REGISTER)
		return inquiry->argument_gprs & GPR_BIT(tree->value);
	return (!tree->left || caller_supplies(inquiry, tree->left, tree->operation == DEBUG_LOAD)) &&
	       (!tree->right || caller_supplies(inquiry, tree->right, false));
}

// Leaves out the pieces that are in places where no caller puts anything.
static struct debug_value supplied_part(const struct inquiry *inquiry, const struct debug_value *value)
{
	piece_list pieces = { 0 };
	for (size_t i = 0; i < value->location.count; i++) {
		struct debug_piece piece = value->location.pieces[i];
		bool is_supplied = piece.kind == PIECE_REGISTER
					   ? inquiry->argument_gprs & GPR_BIT(piece.number)
				   : piece.kind == PIECE_VECTOR
					   ? piece.number < ARGUMENT_VECTORS || inquiry->producer == BY_GO
					   : piece.expression && caller_supplies(inquiry, piece.expression,
										 piece.kind == PIECE_MEMORY);
		vector_push(&pieces, is_supplied ? piece : (struct debug_piece){ .size = piece.size });
	}
	struct debug_value part = value_from_pieces(inquiry->debug, value->type, &pieces);
	if (part.unavailable)
		part.unavailable = value->unavailable ? value->unavailable : UNTRACED;
	return part;
}

// Where a location in the finished frame is at the entry, going by the frame's usual shape. It is no proof.
static struct debug_value without_frame(struct inquiry *inquiry, const struct debug_value *value)
{
	const struct debug_piece *piece = value->location.pieces;
	int64_t offset, size = frame_size(inquiry->debug, inquiry->entry);
	expression base =
		piece && piece->kind == PIECE_MEMORY ? expression_base(piece->expression, &offset) : NULL;
	if (!base || value->location.count > 1 || base->operation != DEBUG_REGISTER ||
	    base->value != (size == FRAME_VARIES ? RBP : RSP))
		return value_unavailable(value->type, UNTRACED);
	expression address = make_with(inquiry->debug, DEBUG_ADD, make_register(inquiry->debug, RSP), offset);
	address = make_with(inquiry->debug, DEBUG_SUBTRACT, address, size == FRAME_VARIES ? WORD : size);
	return value_in(inquiry->debug, value->type,
			(struct debug_piece){ .kind = PIECE_MEMORY, .expression = address });
}

// `is_doubtful` is set if the body may have stored what is found, or if it is a guess.
static struct debug_value trace_back(struct inquiry *inquiry, struct description *description, uint64_t from,
				     bool *is_doubtful)
{
	struct viewpoint there = { inquiry->function, { from, 0 }, from == inquiry->entry };
	struct debug_value value = evaluate(inquiry->debug, type_of(inquiry->debug, &description->variable),
					    description, &there);
	if (value.unavailable)
		return value;
	if (inquiry->prologue_end != from) {
		prologue_free(inquiry->prologue);
		inquiry->prologue = prologue_follow(inquiry->debug, inquiry->entry, from);
		inquiry->prologue_end = from;
	}
	// Compilers may put off making the frame, and GCC mixes the prologue with the first statements.
	bool needs_frame = assumes_frame(description, inquiry->function);
	*is_doubtful |= needs_frame && inquiry->producer == BY_GCC;
	if (!inquiry->prologue || (needs_frame && is_outside_frame(inquiry->debug, from))) {
		*is_doubtful = true;
		return needs_frame && inquiry->producer == BY_LLVM ? without_frame(inquiry, &value)
								   : value_unavailable(value.type, UNTRACED);
	}
	value = prologue_trace_back(inquiry->prologue, &value, is_doubtful);
	if (value.unavailable)
		value.unavailable = UNTRACED;
	return value;
}

static void locate(struct inquiry *inquiry, Dwarf_Die *parameter, struct finding *finding)
{
	struct viewpoint at_entry = { inquiry->function, { inquiry->entry, 0 }, true };
	struct description first;
	if (!description_first(parameter, inquiry->entry, &first)) {
		finding->value = value_at(inquiry->debug, parameter, &at_entry);
		finding->is_proof = true;
		return;
	}
	struct debug_value direct =
		evaluate(inquiry->debug, type_of(inquiry->debug, parameter), &first, &at_entry);
	struct debug_value supplied = supplied_part(inquiry, &direct);
	bool is_in_frame = value_registers(&direct) & (GPR_BIT(RSP) | GPR_BIT(RBP));
	finding->is_proof = !is_before(inquiry->body, first.start);
	bool waits_for_frame =
		assumes_frame(&first, inquiry->function) || (is_in_frame && supplied.unavailable);
	bool holds_at_entry = first.is_from_list && first.start.address <= inquiry->entry;
	if (holds_at_entry && !waits_for_frame) {
		finding->value = supplied;
		return;
	}
	// A location that is not from a list, and any in a frame, holds once the prologue has run.
	uint64_t from = first.is_from_list && !holds_at_entry ? first.start.address : inquiry->body.address;
	bool is_doubtful = first.is_from_list && from >= first.end.address && from != first.start.address;
	finding->is_untracked = inquiry->producer == BY_GCC && !first.is_from_list && !is_in_frame &&
				value_registers(&direct) && direct.location.pieces[0].kind == PIECE_MEMORY;
	is_doubtful |= finding->is_untracked;
	struct debug_value traced = trace_back(inquiry, &first, from, &is_doubtful);
	finding->value = supplied_part(inquiry, &traced);
	finding->is_proof &= !is_doubtful && !finding->value.unavailable;
	if (finding->value.unavailable && !is_in_frame && !supplied.unavailable)
		finding->value = supplied;
}

// Under Microsoft's convention, the caller leaves four empty slots where System V has its first arguments on
// the stack. GCC may name one as a parameter's location before it is filled, or without ever filling it.
static void mind_home_slot(struct inquiry *inquiry, struct finding *finding)
{
	const struct debug_value *sysv = &finding->by_convention[CONVENTION_SYSV];
	const struct debug_piece *piece = finding->value.location.pieces;
	if (inquiry->producer == BY_LLVM || inquiry->producer == BY_GO || !piece || !piece->expression)
		return;
	expression address =
		piece->expression->operation == DEBUG_LOAD ? piece->expression->left : piece->expression;
	int64_t offset = stack_offset(address);
	if (offset < WORD || offset >= WORD + MS_HOME_BYTES || offset != finding->home_slot ||
	    values_agree(inquiry->debug, &finding->value, sysv))
		return;
	finding->is_proof = false;
	finding->value = inquiry->is_conventional && !sysv->unavailable
				 ? finding->by_convention[CONVENTION_MS]
				 : value_unavailable(sysv->type, UNTRACED);
}

static bool follows_convention(struct inquiry *inquiry, const struct finding *finding,
			       enum convention convention)
{
	return values_agree(inquiry->debug, &finding->value, &finding->by_convention[convention]);
}

// GCC does not follow a value of several registers. It names those that it meant to copy it to, for the whole
// function, even if the copy was never made.
static void mind_register_pair(struct inquiry *inquiry, Dwarf_Die *parameter, struct finding *finding)
{
	struct description first;
	if (inquiry->producer == BY_GCC && finding->value.location.count > 1 &&
	    description_first(parameter, inquiry->entry, &first) && !first.is_from_list &&
	    !follows_convention(inquiry, finding, CONVENTION_SYSV))
		finding->is_proof = false;
}

static enum convention shown_convention(struct inquiry *inquiry, const struct finding *findings, size_t count)
{
	unsigned shown[2] = { 0 }; // by what is no proof, and by what is
	for (const struct finding *finding = findings; finding < findings + count; finding++) {
		bool is_sysv = follows_convention(inquiry, finding, CONVENTION_SYSV);
		bool is_ms = follows_convention(inquiry, finding, CONVENTION_MS);
		// Microsoft's has no place for some types that System V's has, but not the other way round.
		if (is_sysv != is_ms && !finding->by_convention[CONVENTION_SYSV].unavailable)
			shown[finding->is_proof] |= 1U << (is_ms ? CONVENTION_MS : CONVENTION_SYSV);
	}
	unsigned best = shown[true] ? shown[true] : shown[false];
	return best == 1U << CONVENTION_SYSV ? CONVENTION_SYSV
	       : best == 1U << CONVENTION_MS ? CONVENTION_MS
					     : CONVENTION_UNKNOWN;
}

static enum convention recorded_convention(Dwarf_Die *function)
{
	uint64_t number;
	if (!die_number(function, DW_AT_calling_convention, &number) || number == DW_CC_normal ||
	    number == CONVENTION_LLVM_SYSV)
		return CONVENTION_SYSV;
	return number == CONVENTION_LLVM_WIN64 ? CONVENTION_MS : CONVENTION_UNKNOWN;
}

static bool is_calculated(struct debug *debug, const struct debug_value *value)
{
	for (size_t i = 0; i < value->location.count; i++) {
		const struct debug_piece *piece = &value->location.pieces[i];
		struct origin origin = origin_in(debug, piece, 0);
		if (origin.kind == FROM_VALUE && expression_registers(origin.base) &&
		    (origin.base->operation != DEBUG_REGISTER ||
		     (origin.is_masked && value->type->kind != DEBUG_BOOLEAN)))
			return true;
	}
	return false;
}

// An object that is passed by reference, with the reference on the stack, is said by LLVM to be in that slot.
static bool is_slot_mistaken(const struct inquiry *inquiry, const struct finding *finding,
			     enum convention convention)
{
	const struct debug_value *value = &finding->value;
	const struct debug_piece *piece = value->location.pieces;
	if (!piece || piece->kind != PIECE_MEMORY || stack_offset(piece->expression) < 0)
		return false;
	if (die_family(inquiry->function) == FAMILY_RUST)
		return value->type->size > VECTOR_BYTES;
	return passes_by_reference(inquiry->debug, convention, value->type);
}

// LLVM describes only the members that are in use, but each word of a small structure is passed whole.
static struct debug_value with_whole_words(struct inquiry *inquiry, const struct finding *finding,
					   const struct debug_value *expected)
{
	const struct debug_value *value = &finding->value;
	if (value->unavailable || !expected || expected->unavailable)
		return *value;
	if (expected->location.pieces[0].kind == PIECE_MEMORY)
		return inquiry->is_conventional ? *expected : *value;
	piece_list pieces = { 0 };
	for (size_t i = 0; i < value->location.count; i++) {
		struct debug_piece piece = value->location.pieces[i];
		struct origin origin = origin_in(inquiry->debug, &piece, 0);
		bool is_vector = origin.kind == FROM_VECTOR &&
				 origin.offset % VECTOR_BYTES == (int64_t)(piece.offset % WORD);
		bool is_general = origin.kind == FROM_VALUE && origin.base->operation == DEBUG_REGISTER &&
				  origin.offset == (int64_t)(piece.offset % WORD);
		if (piece.kind != PIECE_MISSING && ((!is_vector && !is_general) || origin.is_masked)) {
			vector_free(&pieces);
			return *value;
		}
		while (piece.kind != PIECE_MISSING && pieces.count <= piece.offset / WORD)
			vector_push(&pieces, (struct debug_piece){ .size = WORD });
		if (piece.kind != PIECE_MISSING && pieces.items)
			pieces.items[piece.offset / WORD] = (struct debug_piece){
				.kind = is_vector ? PIECE_VECTOR : PIECE_REGISTER,
				.size = WORD,
				.number = (unsigned)(is_vector ? origin.offset / VECTOR_BYTES
							       : origin.base->value)
			};
	}
	return value_from_pieces(inquiry->debug, value->type, &pieces);
}

// LLVM drops a location that lasts for no instruction, so after `n++` or `a = b` on a function's first line,
// the first location is that of the new value. Callers may pass nothing for what the function does not use.
static struct debug_value judge_for_llvm(struct inquiry *inquiry, const struct finding *finding,
					 const struct debug_value *expected, bool agrees)
{
	const struct debug_value *value = &finding->value;
	if (value->unavailable || agrees)
		return with_whole_words(inquiry, finding, expected);
	bool is_changed = is_calculated(inquiry->debug, value);
	if (inquiry->is_conventional && expected && !expected->unavailable) {
		bool is_passed = is_changed && value_registers(value) == value_registers(expected) &&
				 !(value_registers(value) & GPR_BIT(RSP));
		return is_passed ? *expected : value_unavailable(value->type, OVERWRITTEN);
	}
	if (is_changed || !finding->is_proof)
		return value_unavailable(value->type, is_changed ? OVERWRITTEN : UNTRACED);
	return with_whole_words(inquiry, finding, expected);
}

static void conclude(struct inquiry *inquiry, struct signature *signature, struct argument *arguments,
		     const struct finding *findings)
{
	enum convention convention = signature->convention;
	bool is_known = convention != CONVENTION_UNKNOWN;
	// GCC passes every argument to a function that is not a clone, so the convention tells the rest.
	bool tells_all = inquiry->producer == BY_GCC && inquiry->is_conventional && is_known;
	for (size_t i = 0; tells_all && i < signature->count; i++) {
		const struct finding *finding = &findings[i];
		tells_all = !finding->is_proof || finding->value.unavailable ||
			    finding->by_convention[convention].unavailable ||
			    follows_convention(inquiry, finding, convention);
	}
	for (size_t i = 0; i < signature->count; i++) {
		const struct finding *finding = &findings[i];
		const struct debug_value *expected = is_known ? &finding->by_convention[convention] : NULL;
		bool agrees = is_known ? follows_convention(inquiry, finding, convention)
				       : follows_convention(inquiry, finding, CONVENTION_SYSV) &&
						 follows_convention(inquiry, finding, CONVENTION_MS);
		struct debug_value *value = &arguments[i].value;
		arguments[i].described = finding->value;
		bool is_misplaced = inquiry->producer == BY_LLVM
					    ? is_slot_mistaken(inquiry, finding, convention)
					    : finding->is_untracked && convention != CONVENTION_SYSV;
		arguments[i].misdescribed = finding->is_unconverted ? PROMOTED
					    : is_misplaced          ? BY_REFERENCE
								    : NULL;
		if (tells_all && !expected->unavailable)
			*value = *expected;
		else if (arguments[i].misdescribed)
			*value = inquiry->is_conventional && expected && !expected->unavailable
					 ? *expected
					 : value_unavailable(finding->value.type, arguments[i].misdescribed);
		else if (inquiry->producer == BY_LLVM)
			*value = judge_for_llvm(inquiry, finding, expected, agrees);
		else if (agrees || finding->is_proof || finding->value.unavailable)
			*value = finding->value;
		else
			*value = value_unavailable(finding->value.type, UNTRACED);
	}
	if (inquiry->producer == BY_LLVM && !inquiry->is_conventional)
		drop_reassigned(inquiry->debug, inquiry->function, inquiry->body.address, signature,
				arguments);
}

// Link-time optimisation also adds suffixes, but only to keep names apart.
static bool names_clone(const char *symbol)
{
	static const char *const harmless[] = { ".lto_priv.", ".llvm.", ".__uniq.", ".localalias" };
	for (const char *dot = symbol + name_base_length(symbol); *dot == '.';
	     dot += 1 + strcspn(dot + 1, ".@")) {
		bool is_harmless = dot[1] >= '0' && dot[1] <= '9';
		for (size_t i = 0; i < COUNT(harmless); i++)
			is_harmless |= strncmp(dot, harmless[i], strlen(harmless[i])) == 0;
		if (!is_harmless)
			return true;
	}
	return false;
}

static void read_symbols(struct debug *debug, uint64_t entry, struct signature *signature)
{
	size_t count;
	const struct symbol *symbols = module_symbols_at(debug->module, entry, &count);
	if (!count)
		symbols = module_symbols_at(debug_symbols(debug), entry, &count);
	signature->has_symbol = count > 0;
	for (size_t i = 0; i < count; i++) {
		signature->is_clone |= names_clone(symbols[i].name);
		signature->is_exported |= symbols[i].is_global;
	}
}

// Constructors and destructors exist in variants, and only some of these take such a parameter.
static bool is_hidden_in_variants(Dwarf_Die *parameter)
{
	const char *name = dwarf_diename(parameter);
	return name && (strcmp(name, "__in_chrg") == 0 || strcmp(name, "__vtt_parm") == 0);
}

static void investigate(struct inquiry *inquiry, struct signature *signature, const die_list *parameters)
{
	struct debug *debug = inquiry->debug;
	struct argument *arguments = debug_keep(debug, allocate(signature->count + 1, sizeof(*arguments)));
	struct finding *findings = allocate(signature->count + 1, sizeof(*findings));
	struct passing passings[] = { passing_begin(debug, CONVENTION_SYSV, inquiry->function),
				      passing_begin(debug, CONVENTION_MS, inquiry->function) };
	for (size_t i = 0; i < signature->count; i++) {
		Dwarf_Die *parameter = &parameters->items[i];
		arguments[i].die = *parameter;
		findings[i].home_slot =
			(int64_t)(WORD + (passings[CONVENTION_MS].is_lost ? WORD * i
									  : passings[CONVENTION_MS].stack));
		for (int convention = 0; convention < CONVENTION_COUNT; convention++) {
			passings[convention].is_lost |= is_hidden_in_variants(parameter);
			findings[i].by_convention[convention] =
				passing_next(&passings[convention], type_of(debug, parameter));
		}
		locate(inquiry, parameter, &findings[i]);
		findings[i].is_unconverted = inquiry->producer == BY_GCC && !findings[i].value.unavailable &&
					     is_promoted(passings, findings[i].value.type);
		mind_home_slot(inquiry, &findings[i]);
		mind_register_pair(inquiry, parameter, &findings[i]);
	}
	if (inquiry->producer != BY_LLVM)
		signature->convention = shown_convention(inquiry, findings, signature->count);
	conclude(inquiry, signature, arguments, findings);
	signature->arguments = arguments;
	free(findings);
}

const struct signature *signature_of(struct debug *debug, Dwarf_Die *function, uint64_t entry)
{
	struct signature *signature = map_get(debug->signatures, entry);
	if (signature)
		return signature;
	signature = debug_new(debug, struct signature);
	map_put(debug->signatures, entry, signature);
	read_symbols(debug, entry, signature);
	signature->convention = recorded_convention(function);

	struct inquiry inquiry = { .debug = debug,
				   .function = function,
				   .entry = entry,
				   .body = body_start(function, entry),
				   .producer = die_producer(function),
				   .argument_gprs = ARGUMENT_GPRS };
	if (inquiry.producer == BY_GO || signature->convention == CONVENTION_UNKNOWN)
		inquiry.argument_gprs = 0xffff & ~GPR_BIT(RSP) & ~GPR_BIT(RBP);
	// LLVM changes the parameters of a function that only its own module can call, and keeps its name.
	enum family family = die_family(function);
	inquiry.is_conventional =
		signature->has_symbol && !signature->is_clone &&
		(family == FAMILY_C || family == FAMILY_CXX) &&
		(inquiry.producer == BY_GCC || (inquiry.producer == BY_LLVM && signature->is_exported));

	die_list parameters = { 0 };
	scope_members(function, DW_TAG_formal_parameter, &parameters);
	signature->count = MIN(parameters.count, MOST_ARGUMENTS);
	investigate(&inquiry, signature, &parameters);
	vector_free(&parameters);
	prologue_free(inquiry.prologue);
	return signature;
}
