// Changes all the state that inserted code may change, in the ways that its arguments name.
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "dr_api.h"
#include "drreg.h"
#include "drutil.h"
#include "drx.h"

#define INSERT(name, ...) instrlist_meta_preinsert(list, where, INSTR_CREATE_##name(drcontext, ##__VA_ARGS__))
#define MUST(status) DR_ASSERT((status) == DRREG_SUCCESS)

typedef void disturbance(void *drcontext, instrlist_t *list, instr_t *where);

static const char **words;
static uint64 counter, *far_counter;
static volatile uint64 sink;

static bool is_asked(const char *word)
{
	for (const char **given = words; *given; given++)
		if (strcmp(*given, word) == 0)
			return true;
	return false;
}

// The same for an instruction whenever its block is built.
static unsigned chance(instr_t *instr)
{
	return (unsigned)((ptr_uint_t)instr_get_app_pc(instr) * 0x9e3779b97f4a7c15 >> 40);
}

static void reserve_some(void *drcontext, instrlist_t *list, instr_t *where)
{
	reg_id_t taken[15];
	unsigned count = chance(where) % 16, with_flags = chance(where) & 16;
	for (unsigned i = 0; i < count; i++) {
		MUST(drreg_reserve_register(drcontext, list, where, NULL, &taken[i]));
		INSERT(mov_imm, opnd_create_reg(taken[i]), OPND_CREATE_INT32(-1));
	}
	if (with_flags) {
		MUST(drreg_reserve_aflags(drcontext, list, where));
		INSERT(cmp, opnd_create_reg(DR_REG_RSP), OPND_CREATE_INT8(chance(where) % 64));
		MUST(drreg_unreserve_aflags(drcontext, list, where));
	}
	while (count--)
		MUST(drreg_unreserve_register(drcontext, list, where, taken[count]));
}

static void check_held(reg_t a, reg_t c)
{
	DR_ASSERT(a == 77 && c == 77);
}

// One reservation spans the instruction, and others follow it.
static void reserve_after(void *drcontext, instrlist_t *list, instr_t *instr)
{
	reg_id_t spanning, following;
	instr_t *where = instr;
	if (instr_is_cti(instr) || instr_is_syscall(instr))
		return;
	MUST(drreg_reserve_register(drcontext, list, where, NULL, &spanning));
	INSERT(mov_imm, opnd_create_reg(spanning), OPND_CREATE_INT32(77));
	where = instr_get_next(instr);
	MUST(drreg_reserve_register(drcontext, list, where, NULL, &following));
	MUST(drreg_reserve_aflags(drcontext, list, where));
	INSERT(mov_imm, opnd_create_reg(following), OPND_CREATE_INT32(0));
	INSERT(add, opnd_create_reg(following), opnd_create_reg(spanning));
	dr_insert_clean_call(drcontext, list, where, (void *)check_held, false, 2, opnd_create_reg(spanning),
			     opnd_create_reg(following));
	MUST(drreg_unreserve_aflags(drcontext, list, where));
	MUST(drreg_unreserve_register(drcontext, list, where, following));
	MUST(drreg_unreserve_register(drcontext, list, where, spanning));
}

// From the block's top to its end.
static void hold_across(void *drcontext, instrlist_t *list, instr_t *where)
{
	static const reg_id_t held[] = { DR_REG_RAX, DR_REG_RCX, DR_REG_RSI, DR_REG_R11 };
	for (int i = 0; drmgr_is_first_instr(drcontext, where) && i < 4; i++) {
		drvector_t only;
		reg_id_t got;
		drreg_init_and_fill_vector(&only, false);
		drreg_set_vector_entry(&only, held[i], true);
		MUST(drreg_reserve_register(drcontext, list, where, &only, &got));
		drvector_delete(&only);
		INSERT(mov_imm, opnd_create_reg(got), OPND_CREATE_INT32(77));
	}
	if (drmgr_is_first_instr(drcontext, where))
		MUST(drreg_reserve_aflags(drcontext, list, where));
	INSERT(cmp, opnd_create_reg(DR_REG_RSP), OPND_CREATE_INT8(1));
	if (instr_is_app(where) && instr_is_mbr(where))
		dr_insert_mbr_instrumentation(drcontext, list, where, (void *)dr_get_current_drcontext,
					      SPILL_SLOT_1);
	if (!drmgr_is_last_instr(drcontext, where))
		return;
	dr_insert_clean_call(drcontext, list, where, (void *)check_held, false, 2,
			     opnd_create_reg(DR_REG_RAX), opnd_create_reg(DR_REG_RCX));
	MUST(drreg_unreserve_aflags(drcontext, list, where));
	for (int i = 0; i < 4; i++)
		MUST(drreg_unreserve_register(drcontext, list, where, held[i]));
}

static void count(void *drcontext, instrlist_t *list, instr_t *where)
{
	unsigned kind = chance(where);
	drx_insert_counter_update(drcontext, list, where, SPILL_SLOT_MAX + 1,
				  kind & 1 ? &counter : far_counter, 1000,
				  (kind & 2 ? DRX_COUNTER_64BIT : 0) | (kind & 4 ? DRX_COUNTER_LOCK : 0));
}

static void inlined(uint64 a, uint64 b)
{
	if (a > b)
		sink = a * b + sink;
}

static void with_stack(uint64 a)
{
	volatile uint64 local[4] = { a, sink };
	sink = local[0] ^ local[1];
}

static void with_loop(uint64 a)
{
	for (a &= 3; a; a--)
		sink += a;
}

static void with_floats(uint64 a)
{
	sink = (uint64)((double)a / 3 + (long double)sink / 7);
}

static void with_libc(uint64 a)
{
	char text[32];
	errno = 0;
	sink = (uint64)snprintf(text, sizeof(text), "%d", (int)a);
	if (proc_has_feature(FEATURE_AVX))
		__asm__ volatile("vzeroall"
				 :
				 :
				 : "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", "xmm8",
				   "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");
}

static void now_and_then(uint64 a, uint64 b)
{
	volatile uint64 kept = a + (ptr_uint_t)dr_get_current_drcontext();
	for (uint64 i = 0; i < (b & 3); i++)
		if (sink++ % 5 == 0)
			with_libc(a);
	DR_ASSERT(kept == a + (ptr_uint_t)dr_get_current_drcontext());
	if (sink % 7 == 0)
		with_floats(b);
}

static void call(void *drcontext, instrlist_t *list, instr_t *where)
{
	static void *const callees[] = {
		inlined, with_stack, with_loop, with_floats, with_libc, now_and_then
	};
	unsigned kind = chance(where) % 8;
	opnd_t a = opnd_create_reg(DR_REG_RSI), b = opnd_create_reg(DR_REG_EDI);
	if (kind < 7) {
		dr_insert_clean_call_ex(drcontext, list, where, callees[kind % 6],
					kind == 6 ? DR_CLEANCALL_INDIRECT : DR_CLEANCALL_READS_APP_CONTEXT, 2,
					a, b);
	} else {
		dr_prepare_for_call(drcontext, list, where);
		dr_insert_call(drcontext, list, where, (void *)with_libc, 2, a, b);
		dr_cleanup_after_call(drcontext, list, where, 0);
	}
	if (instr_is_app(where) && instr_is_mbr(where))
		dr_insert_mbr_instrumentation(drcontext, list, where, (void *)inlined, SPILL_SLOT_1);
}

static void go_on_at(app_pc target)
{
	dr_mcontext_t context = { .size = sizeof(context),
				  .flags = (ptr_uint_t)target & 1 ? DR_MC_ALL
								  : DR_MC_INTEGER | DR_MC_CONTROL };
	dr_get_mcontext(dr_get_current_drcontext(), &context);
	with_libc(1);
	context.pc = target;
	dr_redirect_execution(&context);
}

static void redirect(void *drcontext, instrlist_t *list, instr_t *where)
{
	if (instr_is_ubr(where))
		dr_insert_clean_call_ex(drcontext, list, where, (void *)go_on_at,
					DR_CLEANCALL_READS_APP_CONTEXT, 1, instr_get_target(where));
}

static void by_hand(void *drcontext, instrlist_t *list, instr_t *where)
{
	dr_save_arith_flags(drcontext, list, where, SPILL_SLOT_17);
	dr_save_reg(drcontext, list, where, DR_REG_RDX, SPILL_SLOT_2);
	dr_swap_to_clean_stack(drcontext, list, where);
	instrlist_insert_push_immed_ptrsz(drcontext, 0x123456789, list, where, NULL, NULL);
	INSERT(pop, opnd_create_reg(DR_REG_RDX));
	INSERT(neg, opnd_create_reg(DR_REG_RDX));
	dr_restore_app_stack(drcontext, list, where);
	dr_restore_reg(drcontext, list, where, DR_REG_RDX, SPILL_SLOT_2);
	dr_restore_arith_flags(drcontext, list, where, SPILL_SLOT_17);
}

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *list, instr_t *where, bool for_trace,
			      bool translating, void *user_data)
{
	(void)tag, (void)for_trace, (void)translating, (void)user_data;
	static const struct {
		const char *word;
		disturbance *disturb;
	} ways[] = { { "reserve", reserve_some }, { "after", reserve_after }, { "hold", hold_across },
		     { "count", count },          { "call", call },           { "hand", by_hand },
		     { "redirect", redirect } };
	for (size_t i = 0; i < sizeof(ways) / sizeof(ways[0]); i++)
		if (is_asked(ways[i].word) && (instr_is_app(where) || ways[i].disturb == hold_across))
			ways[i].disturb(drcontext, list, where);
	return DR_EMIT_DEFAULT;
}

static dr_emit_flags_t expand(void *drcontext, void *tag, instrlist_t *list, bool for_trace, bool translating)
{
	(void)tag, (void)for_trace, (void)translating;
	DR_ASSERT(drutil_expand_rep_string(drcontext, list) &&
		  drx_expand_scatter_gather(drcontext, list, NULL));
	return DR_EMIT_DEFAULT;
}

static dr_emit_flags_t afterwards(void *drcontext, void *tag, instrlist_t *list, bool for_trace,
				  bool translating)
{
	(void)tag, (void)for_trace, (void)translating;
	for (instr_t *instr = instrlist_first_app(list); instr; instr = instr_get_next_app(instr))
		reserve_some(drcontext, list, instr);
	return DR_EMIT_DEFAULT;
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	words = memcpy(calloc(argc, sizeof(*argv)), argv + 1, (argc - 1) * sizeof(*argv));
	far_counter = dr_raw_mem_alloc(4096, DR_MEMPROT_READ | DR_MEMPROT_WRITE, (void *)0x200000000000);
	DR_ASSERT(far_counter && drx_init());
	drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	if (is_asked("expand"))
		drmgr_register_bb_app2app_event(expand, NULL);
	if (is_asked("late"))
		drmgr_register_bb_instru2instru_event(afterwards, NULL);
}
