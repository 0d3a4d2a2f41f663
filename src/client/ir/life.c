// Making, copying and freeing instructions.
#include "client/host/core/heap.h"
#include "client/host/core/host.h"
#include "client/host/core/thread.h"
#include "client/ir/internal.h"

enum { MOST_SPARES = 1024 };

// The instructions that a thread has destroyed.
struct spares {
	instr_t *first;
	size_t count;
};

_Static_assert(sizeof(struct spares) <= IR_THREAD_BYTES, "it must fit its part of the block");

static struct spares *spares_of(void *drcontext)
{
	if (!drcontext || drcontext == GLOBAL_DCONTEXT)
		return NULL;
	return (struct spares *)((uint8_t *)drcontext + GS_CACHE - IR_THREAD_BYTES);
}

void ir_thread_end(void *drcontext)
{
	struct spares *spares = spares_of(drcontext);
	while (spares && spares->first) {
		instr_t *instr = spares->first;
		*spares = (struct spares){ instr->next, spares->count - 1 };
		heap_free(instr);
	}
}

void *ir_allocate(size_t size)
{
	void *block = heap_allocate(size);
	if (!block)
		host_misuse("there is no memory for more instructions");
	return block;
}

// All but the operands are zero.
static inline instr_t *take(void *drcontext)
{
	struct spares *spares = spares_of(drcontext);
	instr_t *instr = spares ? spares->first : NULL;
	if (instr)
		*spares = (struct spares){ instr->next, spares->count - 1 };
	else
		instr = ir_allocate(sizeof(*instr));
	memset(instr, 0, offsetof(instr_t, operands));
	return instr;
}

instr_t *instr_create(void *drcontext)
{
	instr_t *instr = take(drcontext);
	memset(instr->operands, 0, sizeof(instr->operands));
	return instr;
}

void instr_init(void *drcontext, instr_t *instr)
{
	(void)drcontext;
	memset(instr, 0, sizeof(*instr));
}

static inline void free_operands(instr_t *instr)
{
	if ((instr->state & (HAS_MANY | NEVER_ALLOCATES)) == HAS_MANY)
		heap_free(instr->many_operands);
	instr->state &= ~HAS_MANY;
}

static inline void free_parts(void *drcontext, instr_t *instr)
{
	if (instr->opcode == OP_LABEL && instr->label_callback)
		instr->label_callback(drcontext, instr);
	if (instr->state & OWNS_BYTES)
		heap_free(instr->bytes);
	free_operands(instr);
}

void instr_free(void *drcontext, instr_t *instr)
{
	free_parts(drcontext, instr);
	instr->state &= NEVER_ALLOCATES;
	instr->opcode = OP_INVALID;
	instr->num_dsts = instr->num_srcs = 0;
}

void instr_destroy(void *drcontext, instr_t *instr)
{
	free_parts(drcontext, instr);
	struct spares *spares = spares_of(drcontext);
	if (!spares || spares->count == MOST_SPARES) {
		heap_free(instr);
		return;
	}
	instr->next = spares->first;
	*spares = (struct spares){ instr, spares->count + 1 };
}

void instr_reset(void *drcontext, instr_t *instr)
{
	free_parts(drcontext, instr);
	*instr = (instr_t){ .state = instr->state & NEVER_ALLOCATES };
}

void instr_reuse(void *drcontext, instr_t *instr)
{
	instr_t old = *instr;
	instr->state &= ~OWNS_BYTES;
	instr_reset(drcontext, instr);
	instr->next = old.next;
	instr->prev = old.prev;
	instr->bytes = old.bytes;
	instr->origin = old.origin;
	instr->length = old.length;
	instr->relative_at = old.relative_at;
	instr->relative_size = old.relative_size;
	instr->state |= old.state & (HAS_BYTES | OWNS_BYTES);
	instr->opcode = old.state & HAS_BYTES ? OP_UNDECODED : OP_INVALID;
}

void instr_noalloc_init(void *drcontext, instr_noalloc_t *instr)
{
	instr_init(drcontext, &instr->instr);
	instr->instr.state = NEVER_ALLOCATES;
}

instr_t *instr_from_noalloc(instr_noalloc_t *noalloc)
{
	return &noalloc->instr;
}

opnd_t *resize_operands(instr_t *instr, int num_dsts, int num_srcs)
{
	free_operands(instr);
	instr->num_dsts = (byte)num_dsts;
	instr->num_srcs = (byte)num_srcs;
	instr->state |= HAS_OPERANDS;
	if (num_dsts + num_srcs <= INLINE_OPERANDS)
		return instr->operands;
	instr->state |= HAS_MANY;
	return instr->many_operands = instr->state & NEVER_ALLOCATES
					      ? ((instr_noalloc_t *)instr)->operands
					      : ir_allocate((size_t)(num_dsts + num_srcs) * sizeof(opnd_t));
}

instr_t *instr_clone(void *drcontext, instr_t *instr)
{
	instr_t *copy = take(drcontext);
	*copy = *instr;
	copy->next = copy->prev = NULL;
	copy->state &= ~(HAS_MANY | OWNS_BYTES | NEVER_ALLOCATES);
	if (instr_is_label(instr))
		copy->label_callback = NULL;
	if (instr->state & HAS_MANY)
		memcpy(resize_operands(copy, instr->num_dsts, instr->num_srcs), instr->many_operands,
		       (size_t)operand_count(instr) * sizeof(opnd_t));
	if (instr->state & OWNS_BYTES)
		own_bytes(copy, instr->length);
	return copy;
}

instr_t *instr_build(void *drcontext, int opcode, int num_dsts, int num_srcs)
{
	instr_t *instr = instr_create(drcontext);
	instr_set_opcode(instr, opcode);
	instr_set_num_opnds(drcontext, instr, num_dsts, num_srcs);
	return instr;
}

instr_t *instr_build_bits(void *drcontext, int opcode, uint num_bytes)
{
	instr_t *instr = instr_create(drcontext);
	instr_allocate_raw_bits(drcontext, instr, num_bytes);
	DR_IR_NEEDS(is_between(opcode, OP_INVALID, OP_LAST), "an opcode");
	instr->opcode = (ushort)opcode;
	return instr;
}

instr_t *dr_ir_create(void *drcontext, int opcode, int num_dsts, int num_srcs, const opnd_t *operands)
{
	if (!is_between(opcode, OP_INVALID, OP_LAST) || !is_between(num_dsts, 0, MAX_DST_OPNDS) ||
	    !is_between(num_srcs, 0, MAX_SRC_OPNDS))
		dr_ir_misuse("instr_create_Ndst_Msrc", "an opcode, and at most 8 operands of each kind");
	instr_t *instr = opcode == OP_LABEL ? instr_create(drcontext) : take(drcontext);
	instr->opcode = (ushort)opcode;
	instr->predicate = opcode_facts[opcode].predicate;
	opnd_t *own = resize_operands(instr, num_dsts, num_srcs);
	for (int i = 0; i < num_dsts + num_srcs; i++) {
		own[i] = operands[i];
		// A mask of AVX-512's.
		if (i == num_dsts && own[i].kind == REG_kind &&
		    is_between(own[i].base, DR_REG_K1, DR_REG_K7) &&
		    (opcode_facts[opcode].kinds & KIND_MASKED))
			instr->predicate = DR_PRED_COMPLEX;
	}
	return instr;
}

instr_t *ir_append_decoded(void *drcontext, instrlist_t *list, const struct instruction *decoded)
{
	const struct instruction_form *form = &decoded->form;
	instr_t *instr = take(drcontext);
	instr->translation = instr->origin = (app_pc)decoded->address;
	instr->bytes = (byte *)decoded->bytes;
	instr->length = form->size;
	instr->opcode = OP_UNDECODED;
	bool is_plain = form->flow == FLOW_NEXT && form->operation != DOES_SYSCALL && !form->is_unmovable;
	instr->state = HAS_BYTES | IS_UNCHANGED | (is_plain ? IS_PLAIN : 0);
	instr->head_size = form->displacement_size ? form->displacement_at
			   : form->immediate_size  ? form->immediate_at
						   : form->size;
	if (form->is_direct || form->is_pc_relative) {
		instr->relative_at = instr->head_size;
		instr->relative_size = form->is_direct ? form->immediate_size : 4;
	}
	instr->prev = list->last;
	*(list->last ? &list->last->next : &list->first) = instr;
	return list->last = instr;
}

int instr_mem_usage(instr_t *instr)
{
	size_t size = sizeof(*instr) + (instr->state & OWNS_BYTES ? instr->length : 0);
	return (int)(size + (instr->state & HAS_MANY ? (size_t)operand_count(instr) * sizeof(opnd_t) : 0));
}
