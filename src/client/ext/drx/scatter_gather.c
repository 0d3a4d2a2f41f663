// A gather or scatter becomes a plain access for each element whose mask is set. The vectors are worked on in
// the thread's slots, and loaded again after each element, so a fault finds them as the processor would leave
// them.
#include "client/api/services.h"
#include "client/instrument/loans.h"
#include "drx.h"

enum { DATA, INDEXES, MASK };

struct expansion {
	const struct place *at;
	app_pc address;
	opnd_t memory;
	reg_id_t data, mask;
	int data_bytes, index_bytes, elements; // the first two of one element
	bool is_scatter;
	enum gpr index, value;
};

static opnd_t in_vector(int which, int offset, int bytes)
{
	return gs_bytes(GS_SLOT(vectors) + 64 * which + offset, opnd_size_from_bytes(bytes));
}

static int bytes_of(reg_id_t reg)
{
	return reg_is_opmask(reg) ? 2 : (int)opnd_size_in_bytes(reg_get_size(reg));
}

static void move_vector(const struct place *at, opnd_t to, opnd_t from, reg_id_t reg)
{
	if (reg_is_opmask(reg))
		PUT(at, kmovw, to, from);
	else if (reg_is_avx512(reg))
		PUT(at, vmovdqu64_mask, to, opnd_create_reg(DR_REG_K0), from);
	else
		PUT(at, vmovdqu, to, from);
}

static void store_vector(const struct place *at, int which, reg_id_t reg)
{
	move_vector(at, in_vector(which, 0, bytes_of(reg)), opnd_create_reg(reg), reg);
}

static void load_vector(const struct place *at, int which, reg_id_t reg)
{
	move_vector(at, opnd_create_reg(reg), in_vector(which, 0, bytes_of(reg)), reg);
}

static void clear_from(const struct place *at, int which, int offset, reg_id_t reg)
{
	if (reg_is_opmask(reg))
		PUT(at, mov_st, in_vector(which, 0, 2), OPND_CREATE_INT16(0));
	for (; !reg_is_opmask(reg) && offset < bytes_of(reg); offset += 8)
		PUT(at, mov_st, in_vector(which, offset, 8), OPND_CREATE_INT32(0));
	load_vector(at, which, reg);
}

static void put_access(const struct expansion *e, int element)
{
	const struct place *at = e->at;
	opnd_t index = in_vector(INDEXES, element * e->index_bytes, e->index_bytes);
	if (e->index_bytes == 4)
		PUT(at, movsxd, whole(e->index), index);
	else
		PUT(at, mov_ld, whole(e->index), index);
	reg_id_t base = opnd_get_base(e->memory);
	opnd_size_t size = opnd_size_from_bytes(e->data_bytes);
	opnd_t memory = opnd_create_far_base_disp(
		opnd_get_segment(e->memory), base,
		reg_resize_to_opsz(id_of(e->index), base ? reg_get_size(base) : OPSZ_8),
		opnd_get_scale(e->memory), opnd_get_disp(e->memory), size);
	opnd_t value = part_of(e->value, size),
	       slot = in_vector(DATA, element * e->data_bytes, e->data_bytes);
	if (e->is_scatter) {
		PUT(at, mov_ld, value, slot);
		instrlist_preinsert(at->list, at->where,
				    INSTR_XL8(INSTR_CREATE_mov_st(at->drcontext, memory, value), e->address));
	} else {
		instrlist_preinsert(at->list, at->where,
				    INSTR_XL8(INSTR_CREATE_mov_ld(at->drcontext, value, memory), e->address));
		PUT(at, mov_st, slot, value);
		load_vector(at, DATA, e->data);
	}
}

static void put_element(const struct expansion *e, int element)
{
	const struct place *at = e->at;
	instr_t *next = INSTR_CREATE_label(at->drcontext);
	bool has_bits = reg_is_opmask(e->mask);
	// An element of a vector is set by its highest bit.
	opnd_t selector = in_vector(MASK, has_bits ? element / 8 : (element + 1) * e->data_bytes - 1, 1);
	int8_t bit = (int8_t)(1 << (has_bits ? element % 8 : 7));
	PUT(at, test, selector, OPND_CREATE_INT8(bit));
	PUT(at, jcc, OP_jz, opnd_create_instr(next));
	put_access(e, element);
	if (has_bits)
		PUT(at, and, selector, OPND_CREATE_INT8((int8_t)~bit));
	else
		PUT(at, mov_st, in_vector(MASK, element * e->data_bytes, e->data_bytes),
		    OPND_CREATE_INT32(0));
	load_vector(at, MASK, e->mask);
	put(at, next);
}

static int index_bytes_of(instr_t *instr)
{
	switch (instr_get_opcode(instr)) {
	case OP_vpgatherdd:
	case OP_vpgatherdq:
	case OP_vgatherdps:
	case OP_vgatherdpd:
	case OP_vpscatterdd:
	case OP_vpscatterdq:
	case OP_vscatterdps:
	case OP_vscatterdpd:
		return 4;
	default:
		return 8;
	}
}

static struct expansion described(instr_t *instr)
{
	struct expansion e = { .address = instr_get_app_pc(instr), .is_scatter = instr_is_scatter(instr) };
	opnd_t first = instr_get_src(instr, 0), second = instr_get_src(instr, 1);
	e.memory = e.is_scatter ? instr_get_dst(instr, 0) : opnd_is_reg(first) ? second : first;
	e.data = opnd_get_reg(e.is_scatter ? second : instr_get_dst(instr, 0));
	e.mask = opnd_get_reg(instr_get_dst(instr, 1));
	e.data_bytes = (int)opnd_size_in_bytes(opnd_get_size(e.memory));
	e.index_bytes = index_bytes_of(instr);
	int indexes = bytes_of(opnd_get_index(e.memory)) / e.index_bytes,
	    values = bytes_of(e.data) / e.data_bytes;
	e.elements = indexes < values ? indexes : values;
	return e;
}

static void expand(void *drcontext, instrlist_t *bb, instr_t *instr)
{
	const struct place *at = PLACE(drcontext, bb, instr);
	struct expansion e = described(instr);
	e.at = at;
	emulated_instr_t emulated = { sizeof(emulated), e.address, instr, DR_EMULATE_INSTR_ONLY };
	drmgr_insert_emulation_start(drcontext, bb, instr, &emulated);
	e.index = loans_reserve_register(at, ~gprs_in(e.memory));
	e.value = loans_reserve_register(at, ~gprs_in(e.memory));
	if (e.index == GPR_COUNT || e.value == GPR_COUNT || !loans_reserve_flags(at))
		host_misuse("drx_expand_scatter_gather: it needs two registers and the flags, which are "
			    "reserved");
	store_vector(at, DATA, e.data);
	store_vector(at, INDEXES, opnd_get_index(e.memory));
	store_vector(at, MASK, e.mask);
	for (int i = 0; i < e.elements; i++)
		put_element(&e, i);
	if (!e.is_scatter)
		clear_from(at, DATA, e.elements * e.data_bytes, e.data);
	clear_from(at, MASK, 0, e.mask);
	loans_release(at, VALUE_FLAGS);
	loans_release(at, e.value);
	loans_release(at, e.index);
	drmgr_insert_emulation_end(drcontext, bb, instr);
	if (!instr_get_next_app(instr) && !bb->fall_through_target)
		instrlist_set_fall_through_target(bb, e.address + instr_length(drcontext, instr));
	instrlist_remove(bb, instr);
}

bool drx_expand_scatter_gather(void *drcontext, instrlist_t *bb, bool *expanded)
{
	require(drmgr_current_bb_phase(drcontext) == DRMGR_PHASE_APP2APP, "it is for drmgr's app2app phase");
	bool is_any = false;
	for (instr_t *instr = instrlist_first_app(bb), *next; instr; instr = next) {
		next = instr_get_next_app(instr);
		if ((instr_is_gather(instr) || instr_is_scatter(instr)) && !instr_is_prefetch(instr)) {
			expand(drcontext, bb, instr);
			is_any = true;
		}
	}
	if (expanded)
		*expanded = is_any;
	return true;
}
