// The vector registers of a thread that ptrace holds, which come in the form that `xsave` writes.
#include <cpuid.h>
#include <string.h>

#include "client/api/services.h"
#include "client/host/core/thread.h"
#include "client/host/world.h"
#include "dr_proc.h"

enum { PART_XMM = 1, PART_YMM_HIGH = 2, PART_MASKS = 5, PART_ZMM_HIGH = 6, PART_ZMM_16 = 7 };
enum { XMM_OFFSET = 160, PRESENT_PARTS_OFFSET = 512, XSAVE_LEAF = 0xd };

struct move {
	const struct tracee *tracee;
	dr_mcontext_t *context;
	bool is_to_thread, ok;
	struct vector_state state;
};

// The part is `count` pieces of `size` bytes, which lie a register apart in the context.
static void move_part(struct move *move, unsigned part, void *first, size_t count, size_t size)
{
	unsigned offset = XMM_OFFSET, unused;
	if (part != PART_XMM)
		__cpuid_count(XSAVE_LEAF, part, unused, offset, unused, unused);
	for (size_t i = 0; i < count; i++) {
		char *ours = (char *)first + i * sizeof(dr_zmm_t),
		     *theirs = move->state.bytes + offset + i * size;
		memcpy(move->is_to_thread ? theirs : ours, move->is_to_thread ? ours : theirs, size);
	}
	move->state.bytes[PRESENT_PARTS_OFFSET] |= (char)(1 << part);
}

static void move_all(struct stopped_process *others, void *user)
{
	struct move *move = user;
	dr_zmm_t *simd = move->context->simd;
	(void)others;
	if (!(move->ok = tracee_save_vectors(move->tracee, &move->state)))
		return;
	move_part(move, PART_XMM, simd->u8, 16, 16);
	if (proc_avx_enabled())
		move_part(move, PART_YMM_HIGH, simd->u8 + 16, 16, 16);
	if (proc_avx512_enabled()) {
		move_part(move, PART_MASKS, move->context->opmask, 1, sizeof(move->context->opmask));
		move_part(move, PART_ZMM_HIGH, simd->u8 + 32, 16, 32);
		move_part(move, PART_ZMM_16, simd + 16, 16, 64);
	}
	if (move->is_to_thread)
		tracee_restore_vectors(move->tracee, &move->state);
}

bool suspended_move_vectors(const struct tracee *tracee, dr_mcontext_t *context, bool is_to_thread)
{
	struct move *move = allocate(1, sizeof(*move));
	move->tracee = tracee;
	move->context = context;
	move->is_to_thread = is_to_thread;
	world_do(move_all, move);
	bool ok = move->ok;
	free(move);
	return ok;
}
