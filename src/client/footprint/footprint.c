// Walks every instruction that the function can reach, through direct branches and through the slots that the
// loader has bound. With each goes the set of registers that may hold the context's address.
#include "client/footprint/footprint.h"

#include <Zydis/Zydis.h>

#include "base/vector.h"
#include "client/footprint/objects.h"
#include "dr_defines.h"

enum { MOST_STEPS = 2048, SEEN_SLOTS = 2 * MOST_STEPS, MOST_LEAF_BYTES = 160, CACHE_SLOTS = 256 };

// An escaped context may be used in any way.
enum { NEEDS_OF_ESCAPE = NEEDS_XMM | NEEDS_CONTEXT };

// What may hold the context's address.
struct holders {
	uint16_t registers;
	bool has_frame; // %rbp is the frame pointer
	int16_t slot;   // from %rbp, where unoptimised code keeps an argument; or 0
};

struct step {
	uint64_t pc;
	struct holders holders;
};

struct decoded {
	uint64_t pc;
	ZydisDecodedInstruction it;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
};

struct walk {
	ZydisDecoder decoder;
	struct objects objects;
	struct footprint footprint;
	VECTOR(struct step) waiting;
	struct step *seen;
	size_t steps;
	uint64_t highest, return_pc;
	bool is_leaf;
};

static const struct footprint everything = {
	.needs = NEEDS_ALL, .read = UINT16_MAX, .written = UINT16_MAX, .writes_flags = true
};

static uint64_t hash(uint64_t key)
{
	return key * 0x9e3779b97f4a7c15 >> 40;
}

static void give_up(struct walk *walk)
{
	walk->footprint = everything;
}

static void reach(struct walk *walk, uint64_t pc, struct holders holders)
{
	size_t at = hash(pc) % SEEN_SLOTS;
	for (const struct step *seen; (seen = &walk->seen[at])->pc; at = (at + 1) % SEEN_SLOTS)
		if (seen->pc == pc && seen->holders.registers == holders.registers &&
		    seen->holders.slot == holders.slot && seen->holders.has_frame == holders.has_frame)
			return;
	if (++walk->steps > MOST_STEPS) {
		give_up(walk);
		return;
	}
	walk->seen[at] = *vector_push(&walk->waiting, (struct step){ pc, holders });
}

static bool decode_at(struct walk *walk, uint64_t pc, struct decoded *d)
{
	d->pc = pc;
	size_t available = objects_code_at(&walk->objects, pc);
	return available && ZYAN_SUCCESS(ZydisDecoderDecodeFull(&walk->decoder, (const void *)pc, available,
								&d->it, d->operands));
}

static uint16_t bit_of(ZydisRegister reg)
{
	ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, reg);
	return ZydisRegisterGetClass(whole) == ZYDIS_REGCLASS_GPR64 ? GPR_BIT(whole - ZYDIS_REGISTER_RAX) : 0;
}

// What an instruction needs

// Arithmetic rounds as MXCSR says and sets its flags. Moves and bit operations do not.
static bool computes_floats(const struct decoded *d, const ZydisDecodedOperand *operand)
{
	ZydisInstructionCategory category = d->it.meta.category;
	return operand->element_type >= ZYDIS_ELEMENT_TYPE_FLOAT16 &&
	       operand->element_type <= ZYDIS_ELEMENT_TYPE_FLOAT80 && category != ZYDIS_CATEGORY_DATAXFER &&
	       category != ZYDIS_CATEGORY_LOGICAL_FP && category != ZYDIS_CATEGORY_LOGICAL;
}

static enum needs needs_of_register(const struct decoded *d, ZydisRegister reg)
{
	switch (ZydisRegisterGetClass(reg)) {
	case ZYDIS_REGCLASS_XMM:
		// All later encodings clear the register's upper part.
		return d->it.encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY ? NEEDS_XMM
									   : NEEDS_XMM | NEEDS_WIDE;
	case ZYDIS_REGCLASS_YMM:
	case ZYDIS_REGCLASS_ZMM:
	case ZYDIS_REGCLASS_MASK:
		return NEEDS_XMM | NEEDS_WIDE;
	case ZYDIS_REGCLASS_GPR8:
	case ZYDIS_REGCLASS_GPR16:
	case ZYDIS_REGCLASS_GPR32:
	case ZYDIS_REGCLASS_GPR64:
	case ZYDIS_REGCLASS_FLAGS:
	case ZYDIS_REGCLASS_IP:
		return 0;
	default:
		// The kernel puts its segments back.
		return d->it.mnemonic == ZYDIS_MNEMONIC_SYSCALL ? 0 : NEEDS_ALL;
	}
}

// Some instructions change state that none of their operands names.
static enum needs needs_of_kind(const struct decoded *d)
{
	switch (d->it.mnemonic) {
	case ZYDIS_MNEMONIC_VZEROUPPER:
	case ZYDIS_MNEMONIC_VZEROALL:
		return NEEDS_XMM | NEEDS_WIDE;
	case ZYDIS_MNEMONIC_FXRSTOR:
	case ZYDIS_MNEMONIC_FXRSTOR64:
	case ZYDIS_MNEMONIC_LDMXCSR:
	case ZYDIS_MNEMONIC_VLDMXCSR:
		return NEEDS_ALL;
	default:
		break;
	}
	switch (d->it.meta.isa_ext) {
	case ZYDIS_ISA_EXT_X87:
	case ZYDIS_ISA_EXT_MMX:
	case ZYDIS_ISA_EXT_XSAVE:
	case ZYDIS_ISA_EXT_RDWRFSGS:
	case ZYDIS_ISA_EXT_AMX_TILE:
		return NEEDS_ALL;
	default:
		return 0;
	}
}

static void note_operands(struct footprint *footprint, const struct decoded *d)
{
	footprint->needs |= needs_of_kind(d);
	for (const ZydisDecodedOperand *o = d->operands; o < d->operands + d->it.operand_count; o++) {
		if (computes_floats(d, o))
			footprint->needs |= NEEDS_FLOAT;
		if (o->type == ZYDIS_OPERAND_TYPE_MEMORY) {
			footprint->read |= bit_of(o->mem.base) | bit_of(o->mem.index);
			if (o->mem.segment == ZYDIS_REGISTER_FS)
				footprint->needs |= NEEDS_LIBC;
		} else if (o->type == ZYDIS_OPERAND_TYPE_REGISTER) {
			footprint->needs |= needs_of_register(d, o->reg.value);
			if (o->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
				footprint->read |= bit_of(o->reg.value);
			if (o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
				footprint->written |= bit_of(o->reg.value);
		}
	}
	if (d->it.mnemonic == ZYDIS_MNEMONIC_SYSCALL) {
		footprint->read |= SYSV_CALLER_SAVED;
		footprint->written |= GPR_BIT(RAX) | GPR_BIT(RCX) | GPR_BIT(R11);
	}
	const ZydisAccessedFlags *flags = d->it.cpu_flags;
	if (flags && (flags->modified | flags->set_0 | flags->set_1 | flags->undefined))
		footprint->writes_flags = true;
}

// The context

static enum needs needs_of_access(const ZydisDecodedOperand *o, uint16_t holders)
{
	if (!(holders & (bit_of(o->mem.base) | bit_of(o->mem.index))))
		return 0;
	// A hidden operand is that of a string instruction, which may repeat.
	if (o->mem.type != ZYDIS_MEMOP_TYPE_MEM || o->mem.index != ZYDIS_REGISTER_NONE ||
	    o->visibility == ZYDIS_OPERAND_VISIBILITY_HIDDEN)
		return (enum needs)NEEDS_OF_ESCAPE;
	bool is_beyond = o->mem.disp.value + o->size / 8 > (int64_t)offsetof(dr_mcontext_t, padding);
	return (is_beyond ? NEEDS_XMM : 0) |
	       (o->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE ? NEEDS_CONTEXT : 0);
}

// Returns the registers that hold it afterwards.
static uint16_t follow_registers(struct footprint *footprint, const struct decoded *d, uint16_t holders)
{
	const ZydisDecodedOperand *first = &d->operands[0], *second = &d->operands[1];
	ZydisMnemonic mnemonic = d->it.mnemonic;
	if (d->it.operand_count_visible == 2 && first->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    second->type == ZYDIS_OPERAND_TYPE_REGISTER && first->size >= 32) {
		if (mnemonic == ZYDIS_MNEMONIC_MOV && (holders & bit_of(second->reg.value)))
			return holders | bit_of(first->reg.value);
		if (mnemonic == ZYDIS_MNEMONIC_XOR && first->reg.value == second->reg.value)
			return holders & ~bit_of(first->reg.value);
	}
	bool only_compares = mnemonic == ZYDIS_MNEMONIC_TEST || mnemonic == ZYDIS_MNEMONIC_CMP;
	uint16_t used = mnemonic == ZYDIS_MNEMONIC_SYSCALL ? SYSV_CALLER_SAVED : 0, overwritten = 0;
	if (mnemonic == ZYDIS_MNEMONIC_RET)
		used = GPR_BIT(RAX) | GPR_BIT(RDX);
	for (const ZydisDecodedOperand *o = d->operands; o < d->operands + d->it.operand_count; o++) {
		if (o->type == ZYDIS_OPERAND_TYPE_MEMORY)
			footprint->needs |= needs_of_access(o, holders);
		if (o->type != ZYDIS_OPERAND_TYPE_REGISTER || only_compares)
			continue;
		if (o->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
			used |= bit_of(o->reg.value);
		else if ((o->actions & ZYDIS_OPERAND_ACTION_WRITE) && o->size >= 32)
			overwritten |= bit_of(o->reg.value);
	}
	if (!(used & holders))
		return holders & ~overwritten;
	footprint->needs |= NEEDS_OF_ESCAPE;
	return 0;
}

// From %rbp; 0 for any other operand.
static int64_t slot_of(const ZydisDecodedOperand *o)
{
	return o->type == ZYDIS_OPERAND_TYPE_MEMORY && o->mem.base == ZYDIS_REGISTER_RBP &&
			       o->mem.index == ZYDIS_REGISTER_NONE
		       ? o->mem.disp.value
		       : 0;
}

static struct holders follow_context(struct footprint *footprint, const struct decoded *d,
				     struct holders holders)
{
	const ZydisDecodedOperand *first = &d->operands[0], *second = &d->operands[1];
	bool moves_word = d->it.mnemonic == ZYDIS_MNEMONIC_MOV && first->size == 64 &&
			  !(holders.registers & GPR_BIT(RBP));
	if (moves_word && holders.has_frame && !holders.slot && slot_of(first) < 0 &&
	    slot_of(first) >= INT16_MIN && second->type == ZYDIS_OPERAND_TYPE_REGISTER &&
	    (holders.registers & bit_of(second->reg.value))) {
		holders.slot = (int16_t)slot_of(first);
		return holders;
	}
	if (moves_word && holders.slot && slot_of(second) == holders.slot) {
		holders.registers |= bit_of(first->reg.value);
		return holders;
	}
	for (const ZydisDecodedOperand *o = first; holders.slot && o < first + d->it.operand_count_visible;
	     o++) {
		// An object whose address is taken may hold the slot, unless it starts above it.
		bool is_near = o->type == ZYDIS_OPERAND_TYPE_MEMORY && o->mem.base == ZYDIS_REGISTER_RBP &&
			       o->mem.disp.value < holders.slot + 8 &&
			       (!slot_of(o) || o->mem.type != ZYDIS_MEMOP_TYPE_MEM ||
				o->mem.disp.value + o->size / 8 > holders.slot);
		bool reads_frame = o != first && o->type == ZYDIS_OPERAND_TYPE_REGISTER &&
				   (bit_of(o->reg.value) & (GPR_BIT(RSP) | GPR_BIT(RBP)));
		if (reads_frame || (is_near && d->it.mnemonic != ZYDIS_MNEMONIC_CMP))
			footprint->needs |= NEEDS_OF_ESCAPE;
	}
	if (first->type == ZYDIS_OPERAND_TYPE_REGISTER && bit_of(first->reg.value) == GPR_BIT(RBP) &&
	    (first->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE))
		holders.has_frame = moves_word && second->type == ZYDIS_OPERAND_TYPE_REGISTER &&
				    second->reg.value == ZYDIS_REGISTER_RSP;
	holders.registers = follow_registers(footprint, d, holders.registers);
	return holders;
}

// Control flow

// 0 if it is not always the same.
static uint64_t branch_target(struct walk *walk, const struct decoded *d)
{
	const ZydisDecodedOperand *o = &d->operands[0];
	ZyanU64 address;
	if (!ZYAN_SUCCESS(ZydisCalcAbsoluteAddress(&d->it, o, d->pc, &address)))
		return 0;
	if (o->type == ZYDIS_OPERAND_TYPE_IMMEDIATE)
		return address;
	bool is_bound = o->mem.base == ZYDIS_REGISTER_RIP && objects_is_bound_slot(&walk->objects, address);
	return is_bound ? *(const uint64_t *)address : 0;
}

static uint64_t past_linkage_stub(struct walk *walk, uint64_t pc)
{
	struct decoded d;
	bool is_code = decode_at(walk, pc, &d);
	if (is_code && d.it.mnemonic == ZYDIS_MNEMONIC_ENDBR64)
		is_code = decode_at(walk, pc + d.it.length, &d);
	bool is_stub = is_code && d.it.mnemonic == ZYDIS_MNEMONIC_JMP &&
		       d.operands[0].type == ZYDIS_OPERAND_TYPE_MEMORY;
	return is_stub ? branch_target(walk, &d) : pc;
}

static const struct known_function *known_functions;
static size_t known_count;

void footprint_know(const struct known_function *functions, size_t count)
{
	known_functions = functions;
	known_count = count;
}

static const struct known_function *known_function_at(uint64_t address)
{
	for (size_t i = 0; i < known_count; i++)
		if ((uint64_t)known_functions[i].function == address)
			return &known_functions[i];
	return NULL;
}

// Returns whether control may come back from there.
static bool branch(struct walk *walk, const struct decoded *d, struct holders holders)
{
	uint64_t target = branch_target(walk, d);
	walk->is_leaf &= d->operands[0].type == ZYDIS_OPERAND_TYPE_IMMEDIATE && target > d->pc;
	uint64_t function = target ? past_linkage_stub(walk, target) : 0;
	walk->is_leaf &= function == target;
	const struct known_function *known = known_function_at(function);
	if (!function) {
		give_up(walk);
	} else if (known) {
		walk->is_leaf = false;
		walk->footprint.needs |= known->needs;
		walk->footprint.read |= SYSV_CALLER_SAVED;
		walk->footprint.written |= SYSV_CALLER_SAVED;
		walk->footprint.writes_flags = true;
		if (holders.registers & known->passes_on)
			walk->footprint.needs |= NEEDS_OF_ESCAPE;
	} else {
		reach(walk, function, holders);
	}
	return !known || !known->never_returns;
}

static void take_step(struct walk *walk, struct step step)
{
	struct decoded d;
	if (!decode_at(walk, step.pc, &d)) {
		give_up(walk);
		return;
	}
	walk->highest = step.pc > walk->highest ? step.pc : walk->highest;
	uint64_t next = step.pc + d.it.length;
	ZydisInstructionCategory category = d.it.meta.category;
	if (category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP) {
		reach(walk, next, step.holders);
		return;
	}
	note_operands(&walk->footprint, &d);
	struct holders holders = follow_context(&walk->footprint, &d, step.holders);
	if (category == ZYDIS_CATEGORY_CALL) {
		walk->is_leaf = false;
		// The callee only saves and restores the others.
		if (branch(walk, &d, (struct holders){ .registers = holders.registers & SYSV_CALLER_SAVED }))
			reach(walk, next, holders);
	} else if (category == ZYDIS_CATEGORY_UNCOND_BR) {
		branch(walk, &d, holders);
	} else if (category == ZYDIS_CATEGORY_COND_BR) {
		branch(walk, &d, holders);
		reach(walk, next, holders);
	} else if (category == ZYDIS_CATEGORY_RET) {
		walk->is_leaf &= d.it.length == 1 && (!walk->return_pc || walk->return_pc == step.pc);
		walk->return_pc = step.pc;
	} else if (d.it.mnemonic == ZYDIS_MNEMONIC_UD2 || d.it.mnemonic == ZYDIS_MNEMONIC_HLT) {
		walk->is_leaf = false;
	} else {
		reach(walk, next, holders);
	}
}

static struct footprint analyse(uint64_t function, enum gpr context)
{
	const struct known_function *known = known_function_at(function);
	if (known)
		return everything;
	struct walk walk = { .seen = allocate(SEEN_SLOTS, sizeof(*walk.seen)), .is_leaf = true };
	ZydisDecoderInit(&walk.decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	objects_list(&walk.objects);
	reach(&walk, function, (struct holders){ .registers = context < GPR_COUNT ? GPR_BIT(context) : 0 });
	// Code that needs the widest registers and the C library costs no less than any other.
	const enum needs dearest = NEEDS_WIDE | NEEDS_LIBC;
	while (walk.waiting.count && (walk.footprint.needs & dearest) != dearest)
		take_step(&walk, walk.waiting.items[--walk.waiting.count]);
	if ((walk.footprint.needs & dearest) == dearest)
		give_up(&walk);
	if (walk.is_leaf && !walk.footprint.needs && walk.return_pc == walk.highest &&
	    walk.highest - function <= MOST_LEAF_BYTES)
		walk.footprint.leaf_bytes = (uint16_t)(walk.highest - function);
	objects_free(&walk.objects);
	vector_free(&walk.waiting);
	free(walk.seen);
	return walk.footprint;
}

struct footprint footprint_of(const void *function, enum gpr context)
{
	static struct answer {
		uint64_t question, unloads;
		struct footprint footprint;
	} cache[CACHE_SLOTS];
	// Never waited for, so it has no place in the order of locks, and a fork may find it held.
	static bool is_busy;

	if (!function)
		return everything;
	struct answer answer = { .question = (uint64_t)function << 8 | context,
				 .unloads = objects_unloads() };
	struct answer *slot = &cache[hash(answer.question) % CACHE_SLOTS];
	if (!__atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE)) {
		struct answer cached = *slot;
		__atomic_clear(&is_busy, __ATOMIC_RELEASE);
		if (cached.question == answer.question && cached.unloads == answer.unloads)
			return cached.footprint;
	}
	answer.footprint = analyse((uint64_t)function, context);
	if (known_count && !__atomic_test_and_set(&is_busy, __ATOMIC_ACQUIRE)) {
		*slot = answer;
		__atomic_clear(&is_busy, __ATOMIC_RELEASE);
	}
	return answer.footprint;
}
