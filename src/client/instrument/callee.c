#include "client/instrument/callee.h"

#include <sys/mman.h>

#include "client/host/core/host.h"
#include "client/host/core/lock.h"
#include "client/instrument/quick_path.h"

enum { MOST_INLINED = 20 };

// Under host_lock().
static VECTOR(struct callee *) callees;

static instrlist_t *decoded_leaf(byte *start, size_t size)
{
	instrlist_t *list = instrlist_create(GLOBAL_DCONTEXT);
	for (byte *pc = start; pc && pc < start + size;) {
		instr_t *instr = instr_create(GLOBAL_DCONTEXT);
		byte *next = decode(GLOBAL_DCONTEXT, pc, instr);
		instrlist_append(list, instr_set_translation(instr, pc));
		pc = next;
	}
	return list;
}

// A label before the instruction at that address, or at the end.
static opnd_t label_at(instrlist_t *list, app_pc address)
{
	instr_t *instr = instrlist_first(list);
	while (instr && instr_get_app_pc(instr) != address)
		instr = instr_get_next(instr);
	return opnd_create_instr(PUT(PLACE(GLOBAL_DCONTEXT, list, instr), label));
}

static void make_inline(instrlist_t *list)
{
	for (instr_t *instr = instrlist_first(list), *next; instr; instr = next) {
		next = instr_get_next(instr);
		if (instr_is_cti(instr)) {
			instr_set_target(instr, label_at(list, instr_get_branch_target_pc(instr)));
		} else if (instr_get_opcode(instr) == OP_endbr64) {
			instrlist_remove(list, instr);
			instr_destroy(GLOBAL_DCONTEXT, instr);
		}
	}
	for (instr_t *instr = instrlist_first(list); instr; instr = instr_get_next(instr)) {
		instr_set_meta_no_translation(instr);
		if (instr_is_cti_short(instr))
			instr_convert_short_meta_jmp_to_long(GLOBAL_DCONTEXT, list, instr);
	}
}

static void study_leaf(struct callee *callee)
{
	instrlist_t *list = decoded_leaf(callee->function, callee->footprint.leaf_bytes);
	bool uses_stack = false;
	int length = 0;
	callee->is_leaf = true;
	for (instr_t *instr = instrlist_first(list); instr; instr = instr_get_next(instr), length++) {
		if (!instr_valid(instr) || instr_is_cti_loop(instr) ||
		    instr_get_eflags(instr, DR_QUERY_INCLUDE_ALL) & (EFLAGS_READ_DF | EFLAGS_WRITE_DF))
			callee->is_leaf = false;
		else
			uses_stack |= instr_uses_reg(instr, DR_REG_RSP);
	}
	if (!callee->is_leaf || uses_stack || length > MOST_INLINED) {
		instrlist_clear_and_destroy(GLOBAL_DCONTEXT, list);
		return;
	}
	make_inline(list);
	callee->body = list;
}

const struct callee *callee_of(void *function)
{
	host_lock();
	struct callee *found = NULL;
	vector_each(known, &callees)
		if ((*known)->function == function)
			found = *known;
	if (!found) {
		found = *vector_push(&callees, allocate(1, sizeof(*found)));
		*found = (struct callee){ function, .footprint = footprint_of(function, GPR_COUNT) };
		if (found->footprint.leaf_bytes)
			study_leaf(found);
		else if (found->footprint.needs && host.settings.options.opt_cleancall >= 2)
			found->quick_path = quick_path_of(function);
	}
	host_unlock();
	return found;
}

void callees_forget(void)
{
	vector_each(callee, &callees) {
		if ((*callee)->body)
			instrlist_clear_and_destroy(GLOBAL_DCONTEXT, (*callee)->body);
		if ((*callee)->quick_path)
			munmap((*callee)->quick_path, QUICK_PATH_BYTES);
		free(*callee);
	}
	vector_free(&callees);
}

// The registers whose values are known.
struct constants {
	uint32_t known;
	int64_t of[GPR_COUNT];
};

static bool value_of(const struct constants *constants, opnd_t opnd, int64_t *value_ret)
{
	if (opnd_is_immed_int(opnd)) {
		*value_ret = opnd_get_immed_int(opnd);
		return true;
	}
	if ((!opnd_is_reg_32bit(opnd) && !opnd_is_reg_64bit(opnd)) || !(constants->known & gprs_in(opnd)))
		return false;
	*value_ret = constants->of[gpr_of(opnd_get_reg(opnd))];
	if (opnd_is_reg_32bit(opnd))
		*value_ret = (int32_t)*value_ret;
	return true;
}

static bool follow_move(struct constants *constants, instr_t *instr)
{
	opnd_t to = instr_get_dst(instr, 0);
	int64_t value;
	if ((!opnd_is_reg_32bit(to) && !opnd_is_reg_64bit(to)) ||
	    !value_of(constants, instr_get_src(instr, 0), &value))
		return false;
	constants->of[gpr_of(opnd_get_reg(to))] = opnd_is_reg_32bit(to) ? (uint32_t)value : value;
	constants->known |= gprs_in(to);
	return true;
}

static bool as_count(const struct constants *constants, instr_t *instr, struct count *count_ret)
{
	int opcode = instr_get_opcode(instr);
	int64_t amount = 1;
	if (opcode != OP_inc && opcode != OP_dec &&
	    ((opcode != OP_add && opcode != OP_sub) ||
	     !value_of(constants, instr_get_src(instr, 0), &amount)))
		return false;
	opnd_t word = instr_get_dst(instr, 0);
	opnd_size_t size = opnd_get_size(word);
	if (!opnd_is_near_rel_addr(word) || (size != OPSZ_4 && size != OPSZ_8) || amount <= INT32_MIN ||
	    amount > INT32_MAX)
		return false;
	*count_ret = (struct count){
		.address = opnd_get_addr(word),
		.amount = (int32_t)(opcode == OP_sub || opcode == OP_dec ? -amount : amount),
		.size = size,
		.is_locked = instr_get_prefix_flag(instr, PREFIX_LOCK),
	};
	return true;
}

unsigned callee_counts(const struct callee *callee, const struct arguments *arguments,
		       struct count counts_ret[MOST_COUNTS])
{
	struct constants constants = { 0 };
	for (unsigned i = 0; i < arguments->count; i++) {
		if (i == REGISTER_ARGUMENTS || !opnd_is_immed_int(arguments->of[i]))
			return 0;
		constants.of[sysv_convention.arguments[i]] = opnd_get_immed_int(arguments->of[i]);
		constants.known |= GPR_BIT(sysv_convention.arguments[i]);
	}
	unsigned found = 0;
	for (instr_t *instr = instrlist_first(callee->body); instr; instr = instr_get_next(instr)) {
		int opcode = instr_get_opcode(instr);
		if (opcode == OP_mov_ld || opcode == OP_mov_st || opcode == OP_mov_imm ||
		    opcode == OP_movsxd) {
			if (!follow_move(&constants, instr))
				return 0;
		} else if (found == MOST_COUNTS || !as_count(&constants, instr, &counts_ret[found++])) {
			return 0;
		}
	}
	return found;
}
