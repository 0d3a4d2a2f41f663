#include "client/instrument/arguments.h"

#include "client/host/core/host.h"

static bool is_integer_size(opnd_size_t size)
{
	return size == OPSZ_1 || size == OPSZ_2 || size == OPSZ_4 || size == OPSZ_8;
}

static bool can_pass(opnd_t opnd)
{
	if (opnd_is_reg(opnd))
		return reg_is_gpr(opnd_get_reg(opnd));
	if (opnd_is_memory_reference(opnd))
		return !opnd_is_vsib(opnd) && is_integer_size(opnd_get_size(opnd));
	return opnd_is_immed_int(opnd) || opnd_is_near_pc(opnd) || opnd_is_near_instr(opnd);
}

void arguments_add(struct arguments *arguments, opnd_t opnd)
{
	if (arguments->count == MOST_ARGUMENTS)
		host_misuse("%s: there can be at most %d arguments", arguments->caller, MOST_ARGUMENTS);
	if (!can_pass(opnd))
		host_misuse(
			"%s: argument %u must be an integer, an address, a general register, or 1, 2, 4 or "
			"8 bytes of memory",
			arguments->caller, arguments->count + 1);
	arguments->of[arguments->count++] =
		opnd_is_near_pc(opnd) ? OPND_CREATE_INTPTR(opnd_get_pc(opnd)) : opnd;
}

void arguments_add_list(struct arguments *arguments, unsigned count, va_list list)
{
	while (count--)
		arguments_add(arguments, va_arg(list, opnd_t));
}

int arguments_take_slot(struct arguments *arguments)
{
	if (arguments->staged == ARGUMENT_SLOTS)
		host_misuse("%s: at most %d arguments can be registers or memory", arguments->caller,
			    ARGUMENT_SLOTS);
	return GS_SLOT(arguments) + 8 * (int)arguments->staged++;
}

uint32_t arguments_sources(const struct arguments *arguments)
{
	uint32_t found = 0;
	for (unsigned i = 0; i < arguments->count; i++)
		found |= gprs_in(arguments->of[i]);
	return found;
}

uint32_t arguments_targets(const struct arguments *arguments)
{
	uint32_t found = 0;
	for (unsigned i = 0; i < arguments->count && i < REGISTER_ARGUMENTS; i++)
		found |= GPR_BIT(sysv_convention.arguments[i]);
	return found;
}

static instr_t *put_extended(const struct place *at, enum gpr to, opnd_t from)
{
	opnd_size_t size = opnd_get_size(from);
	if (size == OPSZ_1 || size == OPSZ_2)
		return PUT(at, movzx, part_of(to, OPSZ_4), from);
	return PUT(at, mov_ld, part_of(to, size), from);
}

static bool is_in_thread(opnd_t opnd)
{
	return opnd_is_far_abs_addr(opnd) && opnd_get_segment(opnd) == DR_SEG_GS;
}

static app_pc next_program_address(instr_t *instr)
{
	while (instr && !instr_is_app(instr))
		instr = instr_get_next(instr);
	return instr ? instr_get_app_pc(instr) : NULL;
}

static opnd_t staged(const struct place *at, struct arguments *arguments, opnd_t opnd)
{
	opnd_t slot = gs_word(arguments_take_slot(arguments));
	if (opnd_is_reg_64bit(opnd)) {
		PUT(at, mov_st, slot, opnd);
		return slot;
	}
	with_note(PUT(at, mov_st, brief_slot(0), whole(RCX)), NOTE_DISPLACED + DISPLACED_BRIEFLY);
	if (opnd_is_rel_addr(opnd) || opnd_is_abs_addr(opnd)) {
		put_constant(at, RCX, (int64_t)opnd_get_addr(opnd));
		opnd = opnd_create_far_base_disp(opnd_get_segment(opnd), DR_REG_RCX, DR_REG_NULL, 0, 0,
						 opnd_get_size(opnd));
	}
	instr_t *load = put_extended(at, RCX, opnd);
	if (opnd_is_memory_reference(opnd))
		instr_set_translation(load, next_program_address(at->where));
	PUT(at, mov_st, slot, whole(RCX));
	with_note(PUT(at, mov_ld, whole(RCX), brief_slot(0)), NOTE_PUT_BACK + DISPLACED_BRIEFLY);
	return slot;
}

void arguments_stage(const struct place *at, struct arguments *arguments, uint32_t lost)
{
	lost |= GPR_BIT(RSP);
	for (unsigned i = 0; i < arguments->count; i++) {
		opnd_t opnd = arguments->of[i];
		bool is_pushed = i >= REGISTER_ARGUMENTS, can_wait = true;
		if (opnd_is_reg(opnd))
			can_wait = !is_pushed && !(gprs_in(opnd) & lost) && opnd_get_size(opnd) != OPSZ_1;
		else if (opnd_is_memory_reference(opnd))
			can_wait = is_in_thread(opnd) && (!is_pushed || opnd_get_size(opnd) == OPSZ_8);
		if (!can_wait)
			arguments->of[i] = staged(at, arguments, opnd);
		if (!is_pushed)
			lost |= GPR_BIT(sysv_convention.arguments[i]);
	}
}

static void push_argument(const struct place *at, opnd_t opnd)
{
	if (opnd_is_immed_int(opnd))
		instrlist_insert_push_immed_ptrsz(at->drcontext, opnd_get_immed_int(opnd), at->list,
						  at->where, NULL, NULL);
	else if (opnd_is_instr(opnd))
		instrlist_insert_push_instr_addr(at->drcontext, opnd_get_instr(opnd), NULL, at->list,
						 at->where, NULL, NULL);
	else
		PUT(at, push, opnd);
}

unsigned arguments_pass(const struct place *at, const struct arguments *arguments)
{
	unsigned pushed = arguments->count > REGISTER_ARGUMENTS ? arguments->count - REGISTER_ARGUMENTS : 0;
	if (pushed % 2)
		PUT(at, lea, whole(RSP), sum_of(RSP, -8));
	for (unsigned i = arguments->count; i-- > REGISTER_ARGUMENTS;)
		push_argument(at, arguments->of[i]);
	for (unsigned i = 0; i < arguments->count - pushed; i++) {
		enum gpr to = sysv_convention.arguments[i];
		opnd_t opnd = arguments->of[i];
		if (opnd_is_immed_int(opnd))
			put_constant(at, to, opnd_get_immed_int(opnd));
		else if (opnd_is_instr(opnd))
			PUT(at, mov_imm, whole(to), opnd_create_instr(opnd_get_instr(opnd)));
		else if (!opnd_same(opnd, whole(to)))
			put_extended(at, to, opnd);
	}
	return 8 * (pushed + pushed % 2);
}
