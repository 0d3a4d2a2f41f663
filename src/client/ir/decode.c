#include "client/ir/internal.h"

static void take_form(instr_t *instr, const struct ir_form *form)
{
	instr->form = form;
	instr->opcode = form->opcode;
	instr->prefixes = form->prefixes;
	instr->predicate = form->predicate;
}

void decode_opcode(instr_t *instr)
{
	if (!(instr->state & HAS_BYTES))
		return;
	const struct ir_form *form = instr->length ? form_find(instr->bytes, instr->head_size) : NULL;
	if (form && form->length <= instr->length)
		take_form(instr, form);
	else
		instr->opcode = OP_INVALID;
}

void decode_operands(instr_t *instr)
{
	if (!instr->form)
		decode_opcode(instr);
	const struct ir_form *form = instr->form;
	if (form)
		form_operands(form, instr->bytes, instr->origin ? instr->origin : instr->bytes,
			      resize_operands(instr, form->num_dsts, form->num_srcs));
}

static byte *decode_at(byte *bytes, app_pc origin, instr_t *instr)
{
	if (instr->opcode != OP_INVALID && instr->opcode != OP_UNDECODED)
		dr_ir_misuse("decode", "an instruction that is fresh from instr_init() or instr_reset()");
	instr_free_raw_bits(NULL, instr);
	const struct ir_form *form = form_find(bytes, 0);
	if (!form) {
		instr_free(NULL, instr);
		return NULL;
	}
	take_form(instr, form);
	instr->bytes = bytes;
	instr->origin = origin;
	instr->length = form->length;
	instr->relative_at = form->relative.at;
	instr->relative_size = form->relative.size;
	instr->state = (instr->state | HAS_BYTES) & ~(IS_PLAIN | IS_UNCHANGED);
	// At once, since the caller may reuse the bytes.
	form_operands(form, bytes, origin, resize_operands(instr, form->num_dsts, form->num_srcs));
	return bytes + form->length;
}

byte *decode(void *drcontext, byte *pc, instr_t *instr)
{
	(void)drcontext;
	return decode_at(pc, pc, instr);
}

byte *decode_cti(void *drcontext, byte *pc, instr_t *instr)
{
	return decode(drcontext, pc, instr);
}

byte *decode_from_copy(void *drcontext, byte *copy_pc, byte *orig_pc, instr_t *instr)
{
	(void)drcontext;
	instr->translation = orig_pc;
	return decode_at(copy_pc, orig_pc, instr);
}

instrlist_t *decode_as_bb(void *drcontext, byte *start_pc)
{
	instrlist_t *ilist = instrlist_create(drcontext);
	for (byte *pc = start_pc;;) {
		instr_t *instr = instr_create(drcontext);
		if (!(pc = decode_from_copy(drcontext, pc, pc, instr))) {
			instr_destroy(drcontext, instr);
			return ilist;
		}
		instrlist_append(ilist, instr);
		if (instr_is_cti(instr) || instr_is_syscall(instr) || instr_is_interrupt(instr) ||
		    instr_is_undefined(instr))
			return ilist;
	}
}

byte *decode_next_pc(void *drcontext, byte *pc)
{
	int length = decode_sizeof_ex(drcontext, pc, NULL, NULL);
	return length ? pc + length : NULL;
}

byte *decode_eflags_usage(void *drcontext, byte *pc, uint *usage, dr_opnd_query_flags_t flags)
{
	instr_noalloc_t space;
	instr_noalloc_init(drcontext, &space);
	byte *next = decode(drcontext, pc, &space.instr);
	*usage = instr_get_eflags(&space.instr, flags);
	return next;
}

app_pc decode_memory_reference_size(void *drcontext, app_pc pc, uint *size_in_bytes)
{
	instr_noalloc_t space;
	instr_noalloc_init(drcontext, &space);
	byte *next = decode(drcontext, pc, &space.instr);
	*size_in_bytes = instr_memory_reference_size(&space.instr);
	return next;
}

static int size_of(const byte *pc, int *num_prefixes, uint *relative_at, bool counts_branches)
{
	const struct ir_form *form = form_find(pc, 0);
	if (!form)
		return 0;
	if (num_prefixes)
		*num_prefixes = form->prefix_count;
	if (relative_at)
		*relative_at =
			counts_branches || form->relative.at != form->immediate.at ? form->relative.at : 0;
	return form->length;
}

int decode_sizeof(void *drcontext, byte *pc, int *num_prefixes, uint *rip_rel_pos)
{
	(void)drcontext;
	return size_of(pc, num_prefixes, rip_rel_pos, false);
}

int decode_sizeof_ex(void *drcontext, byte *pc, int *num_prefixes, uint *rip_rel_pos)
{
	(void)drcontext;
	return size_of(pc, num_prefixes, rip_rel_pos, true);
}

const char *decode_opcode_name(int opcode)
{
	// Not pointers, which the loader would have to relocate.
	static const char names[][20] = {
#define OPCODE(identifier, printed) printed,
#include "ir_names.h"
	};
	DR_IR_NEEDS(is_between(opcode, OP_INVALID, OP_LAST), "an opcode");
	return names[opcode];
}

bool set_x86_mode(void *drcontext, bool x86)
{
	(void)drcontext;
	DR_IR_NEEDS(!x86, "false: 32-bit code is not supported");
	return false;
}

bool get_x86_mode(void *drcontext)
{
	(void)drcontext;
	return false;
}

bool dr_set_isa_mode(void *drcontext, dr_isa_mode_t mode, dr_isa_mode_t *old_mode)
{
	if (old_mode)
		*old_mode = dr_get_isa_mode(drcontext);
	return mode == DR_ISA_AMD64;
}

dr_isa_mode_t dr_get_isa_mode(void *drcontext)
{
	(void)drcontext;
	return DR_ISA_AMD64;
}

app_pc dr_app_pc_as_jump_target(dr_isa_mode_t isa_mode, app_pc pc)
{
	(void)isa_mode;
	return pc;
}

app_pc dr_app_pc_as_load_target(dr_isa_mode_t isa_mode, app_pc pc)
{
	(void)isa_mode;
	return pc;
}
