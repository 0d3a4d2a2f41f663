#include "client/instrument/liveness.h"

#include "client/instrument/handlers.h"

bool opcode_is_harmless(int opcode)
{
	static const bool listed[OP_LAST + 1] = {
		[OP_mov_ld] = 1,
		[OP_mov_st] = 1,
		[OP_mov_imm] = 1,
		[OP_movzx] = 1,
		[OP_movsx] = 1,
		[OP_movsxd] = 1,
		[OP_lea] = 1,
		[OP_add] = 1,
		[OP_adc] = 1,
		[OP_sub] = 1,
		[OP_sbb] = 1,
		[OP_inc] = 1,
		[OP_dec] = 1,
		[OP_neg] = 1,
		[OP_not] = 1,
		[OP_and] = 1,
		[OP_or] = 1,
		[OP_xor] = 1,
		[OP_cmp] = 1,
		[OP_test] = 1,
		[OP_shl] = 1,
		[OP_shr] = 1,
		[OP_sar] = 1,
		[OP_rol] = 1,
		[OP_ror] = 1,
		[OP_imul] = 1,
		[OP_mul] = 1,
		[OP_bt] = 1,
		[OP_bswap] = 1,
		[OP_xchg] = 1,
		[OP_cwde] = 1,
		[OP_cdq] = 1,
		[OP_nop] = 1,
		[OP_nop_modrm] = 1,
		[OP_endbr64] = 1,
		[OP_seto... OP_seto + 15] = 1,
		[OP_cmovo... OP_cmovo + 15] = 1,
	};
	return listed[opcode];
}

static uint32_t flags_read(uint32_t eflags)
{
	return (eflags & EFLAGS_READ_6) << LIVE_FLAGS_SHIFT;
}

static uint32_t flags_written(uint32_t eflags)
{
	return flags_read(EFLAGS_WRITE_TO_READ(eflags));
}

struct usage usage_of(instr_t *instr)
{
	if (instr_is_label(instr))
		return (struct usage){ .leaves = has_note(instr, DR_NOTE_REG_BARRIER) };
	if (!instr_valid(instr))
		return (struct usage){ .leaves = true, .may_fault = true };
	struct ir_effects effects = ir_effects_of(instr);
	struct usage usage = {
		.read = effects.read | flags_read(effects.all_eflags),
		.written = effects.written | flags_written(effects.all_eflags),
		.replaced = effects.replaced | flags_written(effects.eflags),
	};
	bool is_simple = opcode_is_harmless(instr_get_opcode(instr));
	usage.leaves =
		!is_simple && (instr_is_cti(instr) || instr_is_syscall(instr) || instr_is_interrupt(instr));
	usage.may_fault = (!is_simple || effects.reads_memory || effects.writes_memory) &&
			  (instr_is_app(instr) || instr_get_app_pc(instr));
	return usage;
}

uint32_t dead_at(instr_t *instr, uint32_t wanted, enum sight sight)
{
	uint32_t dead = 0;
	for (; instr && wanted; instr = instr_get_next(instr)) {
		struct usage usage = usage_of(instr);
		if (usage.leaves)
			break;
		// Any signal may interrupt a repeated instruction.
		if (usage.may_fault && sight == SEEN_BY_HANDLERS)
			wanted &= instr_is_rep_string_op(instr) || handlers_see_faults() ? 0 : LIVE_FLAGS;
		wanted &= ~usage.read;
		dead |= wanted & usage.replaced;
		wanted &= ~usage.replaced;
	}
	return dead;
}

enum gpr least_needed(instr_t *instr, uint32_t allowed)
{
	enum { LOOK_AHEAD = 16 };
	// The next block is least likely to be waiting for the first of these.
	static const uint8_t by_rarity[] = { R11, R10, R9,  R8,  R15, R14, R13, R12,
					     RCX, RSI, RDI, RDX, RBP, RBX, RAX };
	for (int i = 0; instr && i < LOOK_AHEAD && (allowed & (allowed - 1));
	     i++, instr = instr_get_next(instr)) {
		struct usage usage = usage_of(instr);
		uint32_t untouched = allowed & ~(usage.read | usage.written);
		if (!untouched)
			break;
		allowed = untouched;
	}
	size_t i = 0;
	while (i + 1 < sizeof(by_rarity) && !(allowed & GPR_BIT(by_rarity[i])))
		i++;
	return by_rarity[i];
}
