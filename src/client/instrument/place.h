// Short ways to write the code that is inserted.
#pragma once

#include "client/instrument/slots.h"
#include "client/ir/ir.h"
#include "dr_api.h"

// New instructions go before `where`, or at the end.
struct place {
	void *drcontext;
	instrlist_t *list;
	instr_t *where;
};

#define PLACE(drcontext, list, where) (&(struct place){ drcontext, list, where })

// More notes of the runtime's.
#define NOTE_COUNTER 0xffffffffffff1080UL
#define NOTE_EMULATION_START 0xffffffffffff1081UL
#define NOTE_EMULATION_END 0xffffffffffff1082UL

static inline instr_t *put(const struct place *at, instr_t *instr)
{
	instr_set_meta(instr);
	instrlist_preinsert(at->list, at->where, instr);
	return instr;
}

#define PUT(at, name, ...) put(at, INSTR_CREATE_##name((at)->drcontext, ##__VA_ARGS__))

static inline instr_t *with_note(instr_t *instr, uintptr_t note)
{
	instr_set_note(instr, (void *)note);
	return instr;
}

static inline bool has_note(instr_t *instr, uintptr_t note)
{
	return instr_get_note(instr) == (void *)note;
}

static inline reg_id_t id_of(enum gpr which)
{
	return (reg_id_t)(DR_REG_RAX + which);
}

// Of any part of a general register.
static inline enum gpr gpr_of(reg_id_t id)
{
	return (enum gpr)(reg_to_pointer_sized(id) - DR_REG_RAX);
}

static inline opnd_t whole(enum gpr which)
{
	return opnd_create_reg(id_of(which));
}

static inline opnd_t part_of(enum gpr which, opnd_size_t size)
{
	return opnd_create_reg(reg_resize_to_opsz(id_of(which), size));
}

static inline opnd_t sum_of(enum gpr base, int offset)
{
	return OPND_CREATE_MEM_lea(id_of(base), DR_REG_NULL, 0, offset);
}

static inline opnd_t gs_bytes(int offset, opnd_size_t size)
{
	return opnd_create_far_base_disp(DR_SEG_GS, DR_REG_NULL, DR_REG_NULL, 0, offset, size);
}

static inline opnd_t gs_word(int offset)
{
	return gs_bytes(offset, OPSZ_8);
}

static inline opnd_t brief_slot(unsigned index)
{
	return gs_word(GS_SLOT(brief) + 8 * (int)index);
}

// The general registers that an operand is or has in its address, by GPR_BIT().
uint32_t gprs_in(opnd_t opnd);
// For an argument of `caller` that must be a whole general register.
enum gpr checked_gpr(reg_id_t id, const char *caller);
struct building *building_of(void *drcontext);

// The shortest way that changes no flag.
void put_constant(const struct place *at, enum gpr to, int64_t value);
void put_flags_into_rax(const struct place *at);
// Changes %al. Returns the last instruction.
instr_t *put_flags_from_rax(const struct place *at);
