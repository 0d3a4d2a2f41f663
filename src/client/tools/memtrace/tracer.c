// The memory tracer's client. Inserted code fills a buffer for each thread, and each full one is packed and
// goes to the trace service in a large buffer.
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "client/tools/memtrace/records.h"
#include "dr_api.h"
#include "drreg.h"
#include "drutil.h"
#include "drx.h"
#include "stylet_trace.h"

enum { BUFFER_BYTES = 2 << 20, PATIENCE_MS = 30000, STATUS_FAILED = 125 };

static drx_buf_t *buffer;
static stylet_trace_session session;
static bool drops;
static uint64_t lost;
// For small records.
static void *lock;
static struct stylet_trace_buffer notes;

static enum stylet_trace_result open_session(void)
{
	uint32_t flags = 0;
	enum stylet_trace_result result = stylet_trace_create_session(NULL, &session, &notes, &flags);
	drops = flags & STYLET_TRACE_DROPS;
	lost = 0;
	return result;
}

// The service refuses a large buffer at once while the disk is behind.
static bool await_large_buffer(size_t size, struct stylet_trace_buffer *large_ret)
{
	for (int waited = 0;; waited++) {
		enum stylet_trace_result result =
			stylet_trace_allocate_large_buffer(session, size, large_ret);
		if (result != STYLET_TRACE_OVER_CAP)
			return result == STYLET_TRACE_OK;
		if (drops || waited == PATIENCE_MS) {
			drops = true;
			return false;
		}
		dr_sleep(1);
	}
}

static bool send_record(const byte_list *record)
{
	struct stylet_trace_buffer large;
	if (!await_large_buffer(record->count, &large))
		return false;
	bool fits = stylet_trace_append(&large, RECORD_ACCESSES, record->items, record->count);
	return stylet_trace_return_buffer(session, &large) == STYLET_TRACE_OK && fits;
}

static void hand_in(void *drcontext, void *filled, size_t bytes)
{
	size_t count = bytes / sizeof(struct access);
	byte_list record = accesses_pack(dr_get_thread_id(drcontext), filled, count);
	if (count && !send_record(&record)) {
		stylet_trace_count_lost(session, 1);
		__atomic_add_fetch(&lost, count, __ATOMIC_RELAXED);
	}
	vector_free(&record);
}

static void note_module(void *drcontext, const module_data_t *module, bool is_loaded)
{
	(void)drcontext, (void)is_loaded;
	char text[MAXIMUM_PATH + 64];
	snprintf(text, sizeof(text), "%p %p %s", (void *)module->start, (void *)module->end,
		 module->full_path);
	dr_mutex_lock(lock);
	if (!stylet_trace_append(&notes, RECORD_MODULE, text, strlen(text)) &&
	    (stylet_trace_exchange_buffer(session, &notes) != STYLET_TRACE_OK ||
	     !stylet_trace_append(&notes, RECORD_MODULE, text, strlen(text))))
		stylet_trace_count_lost(session, 1);
	dr_mutex_unlock(lock);
}

static dr_emit_flags_t expand(void *drcontext, void *tag, instrlist_t *list, bool for_trace, bool translating)
{
	(void)tag, (void)for_trace, (void)translating;
	drutil_expand_rep_string(drcontext, list);
	drx_expand_scatter_gather(drcontext, list, NULL);
	return DR_EMIT_DEFAULT;
}

static void trace_access(void *drcontext, instrlist_t *list, instr_t *where, instr_t *instr, opnd_t memory,
			 bool is_write)
{
	if (!opnd_is_memory_reference(memory))
		return;
	uint64_t size = drutil_opnd_mem_size_in_bytes(memory, instr);
	uint64_t kind = ((uint64_t)is_write << ACCESS_SIZE_BITS | size) << ACCESS_PC_BITS |
			(uint64_t)instr_get_app_pc(instr);
	reg_id_t address, pointer;
	drreg_reserve_register(drcontext, list, where, NULL, &address);
	drreg_reserve_register(drcontext, list, where, NULL, &pointer);
	if (drutil_insert_get_mem_addr(drcontext, list, where, memory, address, pointer)) {
		opnd_t value = opnd_create_reg(address);
		drx_buf_insert_load_buf_ptr(drcontext, buffer, list, where, pointer);
		drx_buf_insert_buf_store(drcontext, buffer, list, where, pointer, DR_REG_NULL, value, OPSZ_8,
					 offsetof(struct access, address));
		instrlist_insert_mov_immed_ptrsz(drcontext, (ptr_int_t)kind, value, list, where, NULL, NULL);
		drx_buf_insert_buf_store(drcontext, buffer, list, where, pointer, DR_REG_NULL, value, OPSZ_8,
					 offsetof(struct access, kind));
		drx_buf_insert_update_buf_ptr(drcontext, buffer, list, where, pointer, DR_REG_NULL,
					      sizeof(struct access));
	}
	drreg_unreserve_register(drcontext, list, where, pointer);
	drreg_unreserve_register(drcontext, list, where, address);
}

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *list, instr_t *where, bool for_trace,
			      bool translating, void *user_data)
{
	(void)tag, (void)for_trace, (void)translating, (void)user_data;
	instr_t *instr = drmgr_orig_app_instr_for_operands(drcontext);
	if (!instr || instr_is_prefetch(instr))
		return DR_EMIT_DEFAULT;
	for (int i = 0; instr_reads_memory(instr) && i < instr_num_srcs(instr); i++)
		trace_access(drcontext, list, where, instr, instr_get_src(instr, i), false);
	for (int i = 0; instr_writes_memory(instr) && i < instr_num_dsts(instr); i++)
		trace_access(drcontext, list, where, instr, instr_get_dst(instr, i), true);
	return DR_EMIT_DEFAULT;
}

static void forked(void *drcontext)
{
	drx_buf_set_buffer_ptr(drcontext, buffer, drx_buf_get_buffer_base(drcontext, buffer));
	open_session();
	dr_module_iterator_t *modules = dr_module_iterator_start();
	while (dr_module_iterator_hasnext(modules)) {
		module_data_t *module = dr_module_iterator_next(modules);
		note_module(drcontext, module, true);
		dr_free_module_data(module);
	}
	dr_module_iterator_stop(modules);
}

static bool is_exec(void *drcontext, int number)
{
	(void)drcontext;
	return number == SYS_execve || number == SYS_execveat;
}

// An exec gives no exit event.
static bool before_system_call(void *drcontext, int number)
{
	if (is_exec(drcontext, number)) {
		byte *base = drx_buf_get_buffer_base(drcontext, buffer);
		hand_in(drcontext, base, (size_t)((byte *)drx_buf_get_buffer_ptr(drcontext, buffer) - base));
		drx_buf_set_buffer_ptr(drcontext, buffer, base);
	}
	return true;
}

static void process_ends(void)
{
	enum stylet_trace_result result = stylet_trace_close_session(&session);
	if (lost)
		dr_fprintf(STDERR, "memtrace: %lu accesses were lost\n", lost);
	if (result != STYLET_TRACE_OK)
		dr_fprintf(STDERR, "memtrace: %s\n", stylet_trace_explain(result));
	drx_buf_free(buffer);
	drx_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argv;
	enum stylet_trace_result result = argc > 1 ? STYLET_TRACE_INVALID : open_session();
	if (result != STYLET_TRACE_OK) {
		dr_fprintf(STDERR, "memtrace: %s; run it as `drrun -t memtrace -- PROGRAM`\n",
			   argc > 1 ? "the client takes no options" : stylet_trace_explain(result));
		dr_abort_with_code(STATUS_FAILED);
	}
	lock = dr_mutex_create();
	drx_init();
	buffer = drx_buf_create_trace_buffer(BUFFER_BYTES, hand_in);
	drmgr_register_module_load_event(note_module);
	drmgr_register_bb_app2app_event(expand, NULL);
	drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	drmgr_register_filter_syscall_event(is_exec);
	drmgr_register_pre_syscall_event(before_system_call);
	dr_register_fork_init_event(forked);
	drmgr_register_exit_event(process_ends);
}
