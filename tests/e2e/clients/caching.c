// Uses the code cache's events on programs/translated.c, and prints what it saw at the exit.
#include <signal.h>
#include <sys/syscall.h>

#include "checks.h"

enum { RAW_MARK = 0x5117 };

static app_pc loop_start, loop_head, loop_end;
static long hits, shown, deleted, longest, other;

static bool is_in_loop(void *tag)
{
	return (app_pc)tag >= loop_start && (app_pc)tag < loop_end;
}

static long count_instructions(instrlist_t *list)
{
	long count = 0;
	for (instr_t *each = instrlist_first_app(list); each; each = instr_get_next_app(each))
		count++;
	return count;
}

static void report(void)
{
	dr_fprintf(STDERR, "hits %ld, shown %ld, deleted %ld, longest %ld, other %ld\n", hits, shown, deleted,
		   longest, other);
}

static void add_hits(long count)
{
	hits += count;
}

static void on_deleted(void *drcontext, void *tag)
{
	(void)drcontext;
	deleted += is_in_loop(tag);
}

static dr_emit_flags_t count_loop(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				  bool translating)
{
	CHECK(!translating);
	if (!is_in_loop(tag))
		return DR_EMIT_DEFAULT;
	long count = count_instructions(bb);
	shown += !for_trace;
	longest = count > longest ? count : longest;
	dr_insert_clean_call(drcontext, bb, instrlist_first(bb), (void *)add_hits, false, 1,
			     OPND_CREATE_INT32(count));
	return DR_EMIT_DEFAULT;
}

static void blocks(void)
{
	dr_register_bb_event(count_loop);
	dr_register_delete_event(on_deleted);
}

static dr_emit_flags_t measure_trace(void *drcontext, void *tag, instrlist_t *trace, bool translating)
{
	(void)translating;
	if (tag == loop_head) {
		CHECK(dr_trace_head_at(drcontext, tag) && dr_bb_exists_at(drcontext, tag));
		other = count_instructions(trace);
	}
	return DR_EMIT_DEFAULT;
}

static void traces(void)
{
	blocks();
	dr_register_trace_event(measure_trace);
}

static dr_custom_trace_action_t go_on(void *drcontext, void *tag, void *next_tag)
{
	(void)drcontext, (void)tag, (void)next_tag;
	return CUSTOM_TRACE_CONTINUE;
}

static dr_emit_flags_t mark_head(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				 bool translating)
{
	(void)for_trace, (void)translating;
	if (instr_is_call(instrlist_last(bb)))
		CHECK(dr_mark_trace_head(drcontext, tag));
	return DR_EMIT_DEFAULT;
}

// Through calls, returns and indirect jumps, as far as they may go.
static void long_traces(void)
{
	traces();
	dr_register_end_trace_event(go_on);
	dr_register_bb_event(mark_head);
}

static void flush_and_repeat(void)
{
	void *drcontext = dr_get_current_drcontext();
	dr_mcontext_t context = { .size = sizeof(context), .flags = DR_MC_ALL };
	if (++hits % 100)
		return;
	CHECK(dr_fragment_size(drcontext, loop_head) > 0 && dr_get_mcontext(drcontext, &context));
	CHECK(dr_flush_region(loop_head, 1) && !dr_fragment_exists_at(drcontext, loop_head));
	context.pc = loop_head;
	dr_redirect_execution(&context);
	CHECK(false);
}

static dr_emit_flags_t insert_flush(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				    bool translating)
{
	(void)for_trace, (void)translating;
	shown += tag == loop_head;
	if (tag == loop_head)
		dr_insert_clean_call(drcontext, bb, instrlist_first(bb), (void *)flush_and_repeat, false, 0);
	return DR_EMIT_DEFAULT;
}

static void on_flushed(int id)
{
	other += id;
}

static void flushing(void)
{
	dr_register_bb_event(insert_flush);
	dr_register_delete_event(on_deleted);
	CHECK(dr_delay_flush_region(loop_head, 1, 7, on_flushed));
}

static dr_emit_flags_t add_more(void *drcontext, void *tag, instrlist_t *bb, bool for_trace, bool translating)
{
	(void)drcontext, (void)for_trace, (void)translating;
	if (tag == loop_head)
		instr_set_src(instrlist_first(bb), 0, OPND_CREATE_INT32(1000));
	return DR_EMIT_DEFAULT;
}

static void rewriting(void)
{
	dr_register_bb_event(add_more);
}

static dr_emit_flags_t keep_first(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				  bool translating)
{
	(void)tag, (void)for_trace, (void)translating;
	for (instr_t *second; (second = instr_get_next(instrlist_first(bb)));) {
		instrlist_remove(bb, second);
		instr_destroy(drcontext, second);
	}
	return DR_EMIT_DEFAULT;
}

static void truncating(void)
{
	blocks();
	dr_register_bb_event(keep_first);
}

static void exempting(void)
{
	module_data_t *program = dr_get_main_module();
	blocks();
	CHECK(dr_module_should_instrument(program->handle));
	CHECK(dr_module_set_should_instrument(program->handle, false));
	CHECK(!dr_module_should_instrument(program->handle));
	dr_free_module_data(program);
}

static dr_emit_flags_t jump_astray(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				   bool translating)
{
	(void)tag, (void)for_trace, (void)translating;
	opnd_t nowhere = opnd_create_instr(INSTR_CREATE_label(drcontext));
	instrlist_meta_preinsert(bb, instrlist_first(bb), INSTR_CREATE_jmp(drcontext, nowhere));
	return DR_EMIT_DEFAULT;
}

static void straying(void)
{
	dr_register_bb_event(jump_astray);
}

static dr_emit_flags_t note_thread(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				   bool translating)
{
	(void)drcontext, (void)bb, (void)for_trace, (void)translating;
	if (tag != program_symbol("churn"))
		return DR_EMIT_DEFAULT;
	__atomic_fetch_add(&shown, 1, __ATOMIC_RELAXED);
	return DR_EMIT_DEFAULT;
}

static void by_thread(void)
{
	dr_register_bb_event(note_thread);
}

static bool wants_getppid(void *drcontext, int number)
{
	(void)drcontext;
	return number == SYS_getppid || number == SYS_getpid;
}

static bool before_call(void *drcontext, int number)
{
	hits += number == SYS_getppid && dr_syscall_get_param(drcontext, 0) == RAW_MARK;
	return true;
}

static void calls(void)
{
	drmgr_init();
	drmgr_register_filter_syscall_event(wants_getppid);
	drmgr_register_pre_syscall_event(before_call);
}

// A marked getppid is followed by a getpid, whose result it then has.
static void after_call(void *drcontext, int number)
{
	dr_syscall_result_info_t result = { .size = sizeof(result), .use_errno = true };
	CHECK(dr_syscall_get_result_ex(drcontext, &result) && result.succeeded && !result.errno_value);
	other += number == SYS_getpid && result.value == (reg_t)dr_get_process_id();
	if (number == SYS_getppid && dr_syscall_get_param(drcontext, 0) == RAW_MARK) {
		dr_syscall_set_sysnum(drcontext, SYS_getpid);
		dr_syscall_invoke_another(drcontext);
	}
}

static void another_call(void)
{
	calls();
	drmgr_register_post_syscall_event(after_call);
}

static bool refuse_call(void *drcontext, int number)
{
	(void)number;
	dr_syscall_set_result(drcontext, 5);
	return false;
}

static void skipped_call(void)
{
	calls();
	drmgr_register_pre_syscall_event(refuse_call);
}

static dr_signal_action_t on_signal(void *drcontext, dr_siginfo_t *info)
{
	hits++;
	if (info->sig == SIGTERM)
		return DR_SIGNAL_SUPPRESS;
	if (info->sig != SIGILL)
		return DR_SIGNAL_DELIVER;
	CHECK(info->mcontext->pc == program_symbol("illegal") && info->drcontext == drcontext);
	CHECK(dr_app_pc_from_cache_pc(info->raw_mcontext->pc) == info->mcontext->pc);
	info->mcontext->pc = program_symbol("trap");
	return DR_SIGNAL_REDIRECT;
}

static void on_transfer(void *drcontext, const dr_kernel_xfer_info_t *info)
{
	(void)drcontext;
	shown += info->type == DR_XFER_SIGNAL_DELIVERY && info->sig &&
		 info->target_xsp != info->source_mcontext->xsp;
	other += info->type == DR_XFER_SIGNAL_RETURN;
}

static void signals(void)
{
	dr_register_signal_event(on_signal);
	dr_register_kernel_xfer_event(on_transfer);
}

static dr_emit_flags_t take_register(void *drcontext, void *tag, instrlist_t *bb, bool for_trace,
				     bool translating)
{
	(void)for_trace, (void)translating;
	for (instr_t *each = instrlist_first(bb); each && tag == program_symbol("be_illegal");
	     each = instr_get_next(each))
		if (instr_get_app_pc(each) == program_symbol("illegal"))
			instrlist_meta_preinsert(bb, each,
						 INSTR_CREATE_not(drcontext, opnd_create_reg(DR_REG_RSI)));
	return DR_EMIT_DEFAULT;
}

static void give_register_back(void *drcontext, void *tag, dr_mcontext_t *context, bool memory,
			       bool is_consistent)
{
	(void)drcontext, (void)memory, (void)is_consistent;
	if (tag == program_symbol("be_illegal")) {
		context->rsi = ~context->rsi;
		hits++;
	}
}

static void restoring(void)
{
	dr_register_bb_event(take_register);
	dr_register_restore_state_event(give_register_back);
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	static const struct mode modes[] = { MODE(blocks),    MODE(traces),       MODE(long_traces),
					     MODE(flushing),  MODE(rewriting),    MODE(by_thread),
					     MODE(calls),     MODE(another_call), MODE(skipped_call),
					     MODE(signals),   MODE(restoring),    MODE(truncating),
					     MODE(exempting), MODE(straying),     { 0 } };
	(void)argc;
	loop_start = program_symbol("counted");
	loop_head = program_symbol("counted_head");
	loop_end = program_symbol("save_x87");
	dr_register_exit_event(report);
	run_mode(modes, id, argv);
}
