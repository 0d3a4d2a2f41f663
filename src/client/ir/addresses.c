// What instructions do to memory.
#include "client/ir/internal.h"

bool instr_reads_memory(instr_t *instr)
{
	return ir_effects_of(instr).reads_memory;
}

bool instr_writes_memory(instr_t *instr)
{
	return ir_effects_of(instr).writes_memory;
}

static uint count_in_memory(const opnd_t *operands, int count)
{
	uint found = 0;
	for (int i = 0; i < count; i++)
		found += opnd_is_memory_reference(operands[i]);
	return found;
}

uint instr_num_memory_read_access(instr_t *instr)
{
	const opnd_t *sources = sources_of(instr);
	return instr_reads_memory(instr) ? count_in_memory(sources, instr->num_srcs) : 0;
}

uint instr_num_memory_write_access(instr_t *instr)
{
	const opnd_t *operands = operands_of(instr);
	return count_in_memory(operands, instr->num_dsts);
}

uint instr_memory_reference_size(instr_t *instr)
{
	for (int i = 0; i < operand_count(instr); i++)
		if (opnd_is_memory_reference(operands_of(instr)[i]))
			return opnd_size_in_bytes(operands_of(instr)[i].size);
	return 0;
}

bool instr_is_opnd_store_source(instr_t *instr, int position)
{
	if (!instr_writes_memory(instr) || !is_between(position, 0, instr_num_srcs(instr) - 1) ||
	    instr_is_call(instr))
		return false;
	opnd_t source = sources_of(instr)[position];
	// What is only compared, and the pointers and counts that the instruction moves on, are not stored.
	if (instr->opcode == OP_cmpxchg || instr->opcode == OP_cmpxchg8b)
		return instr->opcode == OP_cmpxchg ? position == 0 : position >= 3;
	if (instr->opcode == OP_xchg)
		return opnd_is_reg(source);
	if (is_string_opcode(instr->opcode) || instr->opcode == OP_push)
		return position == 0;
	if (!opnd_is_reg(source) || instr->opcode == OP_xadd)
		return true;
	bool is_mask = reg_is_opmask(source.base) && !instr_is_opmask(instr);
	return !is_mask && !instr_writes_to_exact_reg(instr, source.base, DR_QUERY_INCLUDE_ALL);
}

static int find_relative(const opnd_t *operands, int count)
{
	for (int i = 0; i < count; i++)
		if (opnd_is_rel_addr(operands[i]))
			return i;
	return -1;
}

int instr_get_rel_addr_dst_idx(instr_t *instr)
{
	const opnd_t *operands = operands_of(instr);
	return find_relative(operands, instr->num_dsts);
}

int instr_get_rel_addr_src_idx(instr_t *instr)
{
	const opnd_t *sources = sources_of(instr);
	return find_relative(sources, instr->num_srcs);
}

bool instr_get_rel_addr_target(instr_t *instr, app_pc *target)
{
	if (ir_is_unchanged(instr) && !instr->relative_at)
		return false;
	int place = find_relative(operands_of(instr), operand_count(instr));
	if (place >= 0 && target)
		*target = opnd_get_addr(operands_of(instr)[place]);
	return place >= 0;
}

bool instr_has_rel_addr_reference(instr_t *instr)
{
	return instr_get_rel_addr_target(instr, NULL);
}

bool instr_get_rel_data_or_instr_target(instr_t *instr, app_pc *target)
{
	if (!instr_num_srcs(instr) || !opnd_is_near_pc(sources_of(instr)[0]))
		return instr_get_rel_addr_target(instr, target);
	if (target)
		*target = instr_get_branch_target_pc(instr);
	return true;
}

static app_pc address_with_index(opnd_t opnd, dr_mcontext_t *mc, reg_t index)
{
	reg_t address = (reg_t)opnd.value + reg_get_value(opnd.base, mc) + index * opnd.scale;
	if (opnd_is_disp_short_addr(opnd) || reg_is_32bit(opnd.base) || reg_is_32bit(opnd.index))
		address = (uint32_t)address;
	if (opnd.segment == DR_SEG_FS || opnd.segment == DR_SEG_GS)
		address += ir_program_segment_base(opnd.segment);
	return (app_pc)address;
}

app_pc opnd_compute_address(opnd_t opnd, dr_mcontext_t *mc)
{
	DR_IR_NEEDS(opnd_is_memory_reference(opnd) && !opnd_is_mem_instr(opnd) && !opnd_is_vsib(opnd),
		    "an operand with one address");
	return address_with_index(opnd, mc, reg_get_value(opnd.index, mc));
}

// Counts `*index` down over the active elements of a gather or scatter, and is true if it comes to one.
static bool find_element(instr_t *instr, opnd_t memory, dr_mcontext_t *mc, uint *index, app_pc *address)
{
	DR_IR_NEEDS(mc->flags & DR_MC_MULTIMEDIA, "a context with DR_MC_MULTIMEDIA, for a gather or scatter");
	const opnd_t *o = operands_of(instr);
	reg_id_t mask = DR_REG_NULL, data = DR_REG_NULL;
	for (int i = 0; i < operand_count(instr); i++) {
		if (opnd_is_reg(o[i]) && !mask && (reg_is_opmask(o[i].base) || i == 1))
			mask = o[i].base;
		else if (opnd_is_reg(o[i]) && !data && !reg_is_opmask(o[i].base))
			data = o[i].base;
	}
	size_t index_size = opcode_facts[instr->opcode].kinds & KIND_WIDE_INDEX ? 8 : 4;
	size_t data_size = opnd_size_in_bytes(memory.size);
	size_t count = opnd_size_in_bytes(reg_get_size(memory.index)) / index_size;
	if (data && count * data_size > opnd_size_in_bytes(reg_get_size(data)))
		count /= 2;
	byte indices[sizeof(dr_zmm_t)], masks[sizeof(dr_zmm_t)];
	if (!reg_get_value_ex(memory.index, mc, indices) || !reg_get_value_ex(mask, mc, masks))
		return false;
	for (size_t i = 0; i < count; i++) {
		bool is_active =
			reg_is_opmask(mask) ? masks[i / 8] >> i % 8 & 1 : masks[(i + 1) * data_size - 1] >> 7;
		if (is_active && !(*index)--) {
			*address = address_with_index(
				memory, mc, (reg_t)signed_field(indices + i * index_size, index_size));
			return true;
		}
	}
	return false;
}

bool instr_compute_address_ex_pos(instr_t *instr, dr_mcontext_t *mc, uint index, app_pc *address,
				  bool *is_write, uint *position)
{
	for (int i = 0; i < operand_count(instr); i++) {
		opnd_t opnd = operands_of(instr)[i];
		app_pc found = NULL;
		if (!opnd_is_memory_reference(opnd) ||
		    (opnd_is_vsib(opnd) ? !find_element(instr, opnd, mc, &index, &found) : index-- != 0))
			continue;
		if (address)
			*address = opnd_is_vsib(opnd) ? found : opnd_compute_address(opnd, mc);
		if (is_write)
			*is_write = i < instr->num_dsts;
		if (position)
			*position = (uint)(i < instr->num_dsts ? i : i - instr->num_dsts);
		return true;
	}
	return false;
}

bool instr_compute_address_ex(instr_t *instr, dr_mcontext_t *mc, uint index, app_pc *address, bool *is_write)
{
	return instr_compute_address_ex_pos(instr, mc, index, address, is_write, NULL);
}

app_pc instr_compute_address(instr_t *instr, dr_mcontext_t *mc)
{
	app_pc address = NULL;
	instr_compute_address_ex(instr, mc, 0, &address, NULL);
	return address;
}
