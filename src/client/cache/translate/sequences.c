// What takes the place of the program's transfers of control. None of it changes a flag.
//
// An indirect branch jumps through a table, by the low 16 bits of its target and with no check. The *landing*
// that it comes to checks the other 32, and is followed by the target's code. A call pushes the program's
// return address and then really calls, and the landing for its return comes right after: so a `ret` to the
// address in the table is the one that the CPU predicts.
#include "arch/x86_64/convention.h"
#include "client/cache/store/stops.h"
#include "client/cache/translate/writer.h"

enum { SHORT_REACH = 128, JMP = 0xe9, LOOP = 0xe2, JRCXZ = 0xe3, HINT = 0x2e };
enum { LONGEST_BEFORE_CHECK = 64 };

// `loop` falls through when all is well, but only AMD's is quick.
static bool has_quick_loop, has_rorx;

void sequences_choose(void)
{
	has_quick_loop = cache_options.quick_checks && __builtin_cpu_is("amd");
	has_rorx = cache_options.quick_checks && __builtin_cpu_supports("bmi2");
}

static void write_padding(struct writer *w, unsigned bytes)
{
	static const uint64_t nops[] = { 0,        0x90,       0x9066,   0x001f0f, 0x401f0f,
					 0x441f0f, 0x441f0f66, 0x801f0f, 0x841f0f };
	for (unsigned part; bytes; bytes -= part) {
		part = bytes < 8 ? bytes : 8;
		*(loose64 *)w->at = nops[part];
		w->at += part;
	}
}

// How far the next bytes must move to lie within one cache line, where they can be changed at once.
static unsigned misfit(const uint8_t *start, unsigned size)
{
	unsigned left = CACHE_LINE - (uint64_t)start % CACHE_LINE;
	return left < size ? left : 0;
}

static void put_exit(struct writer *w, struct place place)
{
	write_padding(w, misfit(w->at, 5));
	put(w, "\xe9\0\0\0\0");
	writer_add_exit(w, place, true);
}

void write_exit(struct writer *w, struct place place)
{
	w->is_safe |= w->is_plain && place.way != WAY_RETURNED;
	put_exit(w, place);
	writer_end_piece(w, PIECE_INTACT, 0);
}

static void put_branch(struct writer *w, unsigned condition, struct place place)
{
	// Prefixes, unlike a nop, leave it fused with the comparison before it.
	for (unsigned count = misfit(w->at + 2, 4); count; count--)
		put_8(w, HINT);
	put_8(w, 0x0f);
	put_8(w, 0x80 | condition);
	put_32(w, 0);
	writer_add_exit(w, place, false);
}

// A short branch needs a jump nearby to get far. That may lie within a nop, where the thread runs over it.
static void need_island(struct writer *w, const uint8_t **island, const uint8_t *target, unsigned ahead)
{
	if (!has_quick_loop || (*island && (uint64_t)(w->at + ahead - *island) <= SHORT_REACH))
		return;
	put(w, "\x0f\x1f\x84");
	*island = w->at;
	put_8(w, JMP);
	put_distance(w, target);
}

static const uint8_t **island_for(struct writer *w, enum way way)
{
	return &w->store->in[w->zone - zones].islands[way];
}

// What a check adds to the difference that it leaves in %rcx.
static unsigned check_bias(void)
{
	return has_quick_loop;
}

static void put_verdict(struct writer *w, const uint8_t *island, const uint8_t *target)
{
	if (has_quick_loop) {
		put_8(w, LOOP);
		put_8(w, (uint64_t)(island - (w->at + 1)));
	} else {
		put(w, "\xe3\x05\xe9"); // jrcxz over a jmp
		put_distance(w, target);
	}
}

unsigned landing_bytes(enum way way)
{
	enum { SLOT_LOAD = 8, SLOT_MOVE = 9, STACK_MOVE = 5 };
	unsigned check = 6 + (has_quick_loop ? 2 : 7);
	switch (way) {
	case WAY_RETURN:
		return check + 1 + STACK_MOVE;
	case WAY_JUMP:
		return SLOT_LOAD + check + SLOT_MOVE;
	case WAY_CALL_INDIRECT:
		return SLOT_LOAD + check + SLOT_MOVE + STACK_MOVE;
	case WAY_CALL:
		return STACK_MOVE;
	default:
		return 0;
	}
}

static void put_landing(struct writer *w, struct place place)
{
	writer_add_entry(w, place);
	if (place.way == WAY_JUMP || place.way == WAY_CALL_INDIRECT) {
		put(w, "\x65\x8b\x0c\x25"); // mov %gs:target+2, %ecx
		put_32(w, AT_TARGET + 2);
	}
	if (place.way != WAY_CALL) {
		put(w, "\x8d\x89"); // lea -bits(%rcx), %ecx
		put_32(w, check_bias() - (place.pc >> 16));
		put_verdict(w, *island_for(w, place.way), w->zone->gates[place.way]);
	}
	if (place.way == WAY_RETURN)
		put_8(w, 0x59); // pop %rcx
	else if (place.way != WAY_CALL)
		write_reload(w, RCX, AT_SPILL);
	if (place.way == WAY_CALL_INDIRECT)
		writer_add_entry(w, (struct place){ place.pc, WAY_CALL });
	if (place.way != WAY_JUMP)
		put(w, "\x48\x8d\x64\x24\x08"); // lea 8(%rsp), %rsp
	writer_end_piece(w, PIECE_INTACT, 0);
}

void write_landing(struct writer *w, struct place place)
{
	if (place.way != WAY_CALL)
		need_island(w, island_for(w, place.way), w->zone->gates[place.way], LONGEST_BEFORE_CHECK);
	put_landing(w, place);
}

static const uint8_t *write_stale_stub(struct writer *w)
{
	enum { STALE_STUB_BYTES = 64 };
	uint8_t *hot = w->at, *stub = store_cold_room(w->store, w->zone, STALE_STUB_BYTES);
	w->at = stub;
	write_reload(w, RCX, AT_SPILL);
	write_reload(w, RAX, AT_SPILL + 8);
	put(w, "\x65\xc6\x04\x25"); // movb $way, %gs:resume_way
	put_32(w, GS_OF_CACHE(resume_way));
	put_8(w, w->fragment->way);
	put_exit(w, (struct place){ w->pc, WAY_STALE });
	w->at = hot;
	return stub;
}

void write_check(struct writer *w, uint64_t pc, const uint8_t *bytes, size_t size)
{
	const uint8_t *stub = write_stale_stub(w), *island = NULL;
	write_spill(w, RCX, AT_SPILL);
	write_spill(w, RAX, AT_SPILL + 8);
	// Parts overlap rather than take in bytes that may be data.
	size_t part = size >= 8 ? 8 : size >= 4 ? 4 : size >= 2 ? 2 : 1;
	if (part < 4)
		put(w, "\xb8\0\0\0\0"); // mov $0, %eax
	for (size_t done = 0; done < size; done += part) {
		size_t at = done + part <= size ? done : size - part;
		uint64_t value = *(const loose64 *)(bytes + at) & (UINT64_MAX >> (64 - 8 * part));
		need_island(w, &island, stub, 32);
		if (part == 8 || part == 2)
			put_8(w, part == 8 ? 0x48 : 0x66);
		put_8(w, part == 1 ? 0xa0 : 0xa1); // movabs address, %rax
		put_64(w, pc + at);
		put(w, "\x48\xb9"); // movabs $-value, %rcx
		put_64(w, check_bias() - value);
		put(w, "\x48\x8d\x0c\x01"); // lea (%rcx,%rax), %rcx
		put_verdict(w, island, stub);
	}
	write_reload(w, RCX, AT_SPILL);
	write_reload(w, RAX, AT_SPILL + 8);
	writer_end_piece(w, PIECE_CHECKING, 0);
}

// In one store, from which a return's loads can be forwarded.
static void put_push(struct writer *w, uint64_t value)
{
	if (fits_32((int64_t)value)) {
		put_8(w, 0x68);
		put_32(w, value);
		return;
	}
	struct stream *constants = &w->store->in[w->zone - zones].constants;
	if (constants->at == constants->end) {
		enum { BATCH = 1024 };
		uint8_t *room = store_cold_room(w->store, w->zone, BATCH + CACHE_LINE);
		constants->at = (uint8_t *)ROUND_UP((uint64_t)room, CACHE_LINE);
		constants->end = constants->at + BATCH;
	}
	*(uint64_t *)constants->at = value;
	put(w, "\xff\x35"); // push constant(%rip)
	put_distance(w, constants->at);
	constants->at += sizeof(value);
}

static void put_table_operand(struct writer *w, uint8_t modrm, enum way way)
{
	put_8(w, 0xff);
	put_8(w, modrm);
	put_8(w, 0xcd); // table(,%rcx,8)
	put_32(w, (uint64_t)table_slot(w->store, (struct place){ 0, way }, return_table_for(w->pc)));
}

// Leaves the target in its slot and its low bits in %rcx, which is spilled.
static void put_target(struct writer *w, const struct source *source)
{
	uint8_t modrm = source->bytes[source->outline.modrm_at];
	unsigned gpr = RCX;
	write_spill(w, RCX, AT_SPILL);
	if (source->outline.role == ROLE_RETURN)
		put(w, "\x48\x8b\x0c\x24"); // mov (%rsp), %rcx
	else if (modrm >= 0xc0)
		gpr = (modrm & 7) | (source->outline.rex & 1) << 3;
	else
		write_target_load(w, source);
	write_spill(w, gpr, AT_TARGET);
	if (gpr >= 8)
		put_8(w, 0x41);
	put(w, "\x0f\xb7"); // movzwl gpr, %ecx
	put_8(w, 0xc8 | (gpr & 7));
}

// Returns whether the code for the return address is to follow.
static bool put_return_landing(struct writer *w, const struct source *source)
{
	writer_move_to(w, source->next);
	put_landing(w, (struct place){ source->next, WAY_RETURN });
	if (!stops_has_return(source->next))
		return true;
	write_exit(w, (struct place){ source->next, WAY_RETURNED });
	return false;
}

static bool write_call(struct writer *w, const struct source *source)
{
	uint64_t target = source->target ?: outline_target(source->outline, source->bytes, source->origin);
	// It only wants to know where it is, and will not return.
	if (target == source->next) {
		put_push(w, source->next);
		writer_end_piece(w, PIECE_INTACT, source->outline.size);
		return true;
	}
	need_island(w, island_for(w, WAY_RETURN), w->zone->gates[WAY_RETURN], 24);
	put_push(w, source->next);
	writer_end_piece(w, PIECE_INTACT, 0);
	write_padding(w, misfit(w->at + 1, 4));
	put(w, "\xe8\0\0\0\0");
	uint8_t *after = w->at;
	if (!source->expected)
		writer_add_exit(w, (struct place){ target, WAY_CALL }, false);
	writer_end_piece(w, PIECE_PUSHED, source->outline.size);
	bool goes_on = put_return_landing(w, source);
	writer_expect_return(w, target);
	if (!source->expected)
		return goes_on;
	if (goes_on)
		write_exit(w, (struct place){ source->next, WAY_DIRECT });
	*(loose32 *)(after - 4) = (uint32_t)(w->at - after);
	put(w, "\x48\x8d\x64\x24\x08"); // lea 8(%rsp), %rsp
	writer_end_piece(w, PIECE_INTACT, 0);
	return true;
}

static bool write_indirect_call(struct writer *w, const struct source *source)
{
	need_island(w, island_for(w, WAY_RETURN), w->zone->gates[WAY_RETURN], LONGEST_BEFORE_CHECK + 8);
	put_target(w, source);
	put_push(w, source->next);
	writer_end_piece(w, PIECE_SPILLED + RCX, 0);
	put_table_operand(w, 0x14, WAY_CALL_INDIRECT); // call
	writer_end_piece(w, PIECE_CALLING, source->outline.size);
	return put_return_landing(w, source);
}

// What lies below a return address is dead. A CPU that renames stack slots is slowed badly by a load from the
// middle of one, and by `ret $16`.
static void write_return(struct writer *w, const struct source *source)
{
	put_8(w, 0x51); // push %rcx
	writer_end_piece(w, PIECE_INTACT, 0);
	put(w, "\x0f\xb7\x4c\x24\x08");         // movzwl 8(%rsp), %ecx
	put_table_operand(w, 0x34, WAY_RETURN); // push
	if (has_rorx)
		put(w, "\xc4\xe3\xfb\xf0\x4c\x24\x10\x10"); // rorx $16, 16(%rsp), %rcx
	else
		put(w, "\x8b\x4c\x24\x12"); // mov 18(%rsp), %ecx
	put_8(w, 0xc3);
	writer_end_piece(w, PIECE_RETURN, source->outline.size);
}

// Falls through with %rcx restored if the target is the expected one.
static void put_expectation(struct writer *w, uint64_t expected)
{
	enum { LOOKUP_BYTES = 9 + 7, HALF_BYTES = 8 + 6 + 2 };
	for (unsigned half = 0; half < 2; half++) {
		put(w, "\x65\x8b\x0c\x25"); // mov %gs:target, %ecx
		put_32(w, AT_TARGET + 4 * half);
		put(w, "\x8d\x89"); // lea -bits(%rcx), %ecx
		put_32(w, -(expected >> 32 * half));
		put_8(w, JRCXZ);
		put_8(w, half ? 2 : LOOKUP_BYTES);
		if (half) {
			put_8(w, 0xeb); // jmp to the lookup
			put_8(w, (uint8_t) - (LOOKUP_BYTES + HALF_BYTES + 2));
		} else {
			put(w, "\x65\x0f\xb7\x0c\x25"); // movzwl %gs:target, %ecx
			put_32(w, AT_TARGET);
			put_table_operand(w, 0x24, WAY_JUMP);
		}
	}
	write_reload(w, RCX, AT_SPILL);
}

// Calls and returns come here too, where they cannot be paired.
static bool write_indirect_jump(struct writer *w, const struct source *source)
{
	struct outline outline = source->outline;
	put_target(w, source);
	if (outline.role == ROLE_CALL_INDIRECT)
		put_push(w, source->next);
	if (outline.role == ROLE_RETURN) {
		put(w, "\x48\x8d\xa4\x24"); // lea bytes(%rsp), %rsp
		put_32(w, 8U + (outline.immediate_size ? *(const loose16 *)(source->bytes + outline.size - 2)
						       : 0));
	}
	if (source->expected) {
		put_expectation(w, source->expected);
	} else if (w->is_scout) {
		put_8(w, JMP);
		put_distance(w, w->zone->gates[WAY_JUMP]);
	} else {
		put_table_operand(w, 0x24, WAY_JUMP); // jmp
	}
	writer_end_piece(w, PIECE_SPILLED + RCX, outline.size);
	return source->expected;
}

static struct place branch_place(const struct writer *w, const struct source *source)
{
	uint64_t target = source->target ?: outline_target(source->outline, source->bytes, source->origin);
	return (struct place){ target, stops_is_loop(w->pc, target) ? WAY_PAST_SITE : WAY_DIRECT };
}

static bool write_branch(struct writer *w, const struct source *source)
{
	struct outline outline = source->outline;
	struct place place = branch_place(w, source);
	bool is_followed = source->expected && source->expected == place.pc;
	if (outline.role == ROLE_BRANCH) {
		unsigned condition = source->bytes[outline.opcode_at + outline.map] & 15;
		put_branch(w, condition ^ is_followed,
			   is_followed ? (struct place){ source->next, WAY_DIRECT } : place);
	} else if (outline.role == ROLE_XBEGIN) {
		write_padding(w, misfit(w->at + 2, 4));
		put(w, "\xc7\xf8\0\0\0\0");
		writer_add_exit(w, place, false);
	} else if (outline.role == ROLE_LOOP) {
		put_bytes(w, source->bytes, outline.size - 1U);
		if (!is_followed)
			put(w, "\x02\xeb"); // over a jmp that leads over the exit
		uint8_t *distance = w->at++;
		put_exit(w, is_followed ? (struct place){ source->next, WAY_DIRECT } : place);
		*distance = (uint8_t)(w->at - (distance + 1));
	} else if (!is_followed) {
		put_exit(w, place);
	}
	writer_end_piece(w, PIECE_INTACT, outline.size);
	return outline.role != ROLE_JUMP || is_followed;
}

static bool write_errand(struct writer *w, const struct source *source, enum way way)
{
	// The kernel, too, passes over prefixes when it restarts a call.
	put_exit(w, (struct place){ w->pc + (way == WAY_SYSCALL ? source->outline.size - 2 : 0), way });
	writer_end_piece(w, PIECE_INTACT, source->outline.size);
	return false;
}

unsigned sequence_bytes(struct outline outline)
{
	enum { FAR_OPERAND = 28, FILLER = 15, BRANCH = 9, CALL = 64, INDIRECT = 104, RETURN = 24 };
	switch (outline.role) {
	case ROLE_PLAIN:
	case ROLE_STRING:
		return outline.is_pc_relative ? outline.size + FAR_OPERAND
		       : outline.map == 1     ? FILLER
					      : outline.size;
	case ROLE_BRANCH:
	case ROLE_JUMP:
		return BRANCH;
	case ROLE_CALL:
		return CALL;
	case ROLE_RETURN:
		return outline.immediate_size ? INDIRECT : RETURN;
	default:
		return INDIRECT;
	}
}

static bool is_filler(const struct source *source)
{
	return source->loop_bytes || outline_is_long_nop(source->outline, source->bytes) ||
	       *(const loose32 *)source->bytes == ENDBR64;
}

// A nop is there to align a loop, and the copy needs another length for that. A small loop is quickest
// within one cache line.
static void write_filler(struct writer *w, const struct source *source)
{
	enum { ALIGNMENT = 16 };
	if (source->loop_bytes)
		write_padding(w, misfit(w->at, source->loop_bytes));
	else if (source->next % ALIGNMENT == 0)
		write_padding(w, -(uint64_t)w->at % ALIGNMENT);
	writer_end_piece(w, PIECE_INTACT, source->outline.size);
}

// A site cannot otherwise tell a new call from a tail call in the same frame.
static void note_awaited_call(struct writer *w, const struct source *source)
{
	if (!stops_has_return(source->next))
		return;
	put(w, "\x65\xc6\x04\x25"); // movb $1, %gs:has_called
	put_32(w, GS_OF_CACHE(has_called));
	put_8(w, 1);
	writer_end_piece(w, PIECE_INTACT, 0);
}

bool write_instruction(struct writer *w, const struct source *source)
{
	bool is_paired = !w->is_scout && !source->expected;
	w->is_safe |= w->is_plain;
	switch (source->outline.role) {
	case ROLE_SAVES_FPU:
		if (cache_options.translate_fpu_pc && w->fragment->way != WAY_BARE)
			return write_errand(w, source, WAY_FPU);
		break;
	case ROLE_BRANCH:
	case ROLE_LOOP:
	case ROLE_XBEGIN:
	case ROLE_JUMP:
		return write_branch(w, source);
	case ROLE_CALL:
		note_awaited_call(w, source);
		return write_call(w, source);
	case ROLE_CALL_INDIRECT:
		note_awaited_call(w, source);
		return is_paired ? write_indirect_call(w, source) : write_indirect_jump(w, source);
	case ROLE_RETURN:
		if (!is_paired || source->outline.immediate_size)
			return write_indirect_jump(w, source);
		write_return(w, source);
		return false;
	case ROLE_JUMP_INDIRECT:
		return write_indirect_jump(w, source);
	case ROLE_SYSCALL:
		return write_errand(w, source, WAY_SYSCALL);
	case ROLE_ODD:
		return write_errand(w, source, WAY_ODD);
	case ROLE_INVALID:
		put(w, "\x0f\x0b"); // ud2
		writer_end_piece(w, PIECE_INTACT, source->outline.size);
		return false;
	default:
		break;
	}
	if (w->is_plain && is_filler(source))
		write_filler(w, source);
	else
		write_copy(w, source);
	return source->outline.role != ROLE_STOP;
}
