// Each mode tries one part of the interface on programs/known_values.c, at the `nop` that it runs with known
// values.
#include <string.h>

#include "dr_api.h"
#include "drreg.h"
#include "drutil.h"
#include "drx.h"

#define INSERT(name, ...) instrlist_meta_preinsert(list, where, INSTR_CREATE_##name(drcontext, ##__VA_ARGS__))
#define SAY(...) dr_fprintf(STDERR, __VA_ARGS__)
#define RANK(name, priority) (&(drmgr_priority_t){ sizeof(drmgr_priority_t), name, NULL, NULL, priority })

enum { MARK = 0x5717e7, RECORD_BYTES = 12 + 70 };

static const char *mode;

static bool is_mode(const char *name)
{
	return strcmp(mode, name) == 0;
}

static bool is_mark(instr_t *instr)
{
	return instr_get_opcode(instr) == OP_nop_modrm && opnd_is_base_disp(instr_get_src(instr, 0)) &&
	       opnd_get_disp(instr_get_src(instr, 0)) == MARK;
}

static bool has_mark(instrlist_t *list)
{
	instr_t *instr = instrlist_first_app(list);
	while (instr && !is_mark(instr))
		instr = instr_get_next_app(instr);
	return instr;
}

static reg_id_t reserve(void *drcontext, instrlist_t *list, instr_t *where, reg_id_t wanted)
{
	drvector_t only;
	reg_id_t got;
	drreg_init_and_fill_vector(&only, false);
	drreg_set_vector_entry(&only, wanted, true);
	DR_ASSERT(drreg_reserve_register(drcontext, list, where, &only, &got) == DRREG_SUCCESS);
	DR_ASSERT(drreg_reserve_register(drcontext, list, where, &only, &wanted) == DRREG_ERROR_REG_CONFLICT);
	drvector_delete(&only);
	INSERT(mov_imm, opnd_create_reg(got), OPND_CREATE_INT32(99));
	return got;
}

static void show_nine(long a, long b, long c, long d, long e, long f, long g, long h, long i)
{
	SAY("%lx %lx %lx %lx %lx %lx %lx %lx %lx\n", a, b, c, d, e, f, g, h, i);
}

static void arguments(void *drcontext, instrlist_t *list, instr_t *where)
{
	opnd_t local = opnd_create_far_base_disp(DR_SEG_FS, DR_REG_R8, DR_REG_NULL, 0, 0, OPSZ_8);
	dr_insert_clean_call(drcontext, list, where, (void *)show_nine, false, 9, opnd_create_reg(DR_REG_RSI),
			     opnd_create_reg(DR_REG_RDI), opnd_create_reg(DR_REG_AH), OPND_CREATE_INT32(-2),
			     OPND_CREATE_MEM16(DR_REG_RDX, 2), local, OPND_CREATE_INTPTR(0x123456789a),
			     opnd_create_reg(DR_REG_EAX), OPND_CREATE_MEM64(DR_REG_RSP, -16));
}

static void change_context(app_pc address)
{
	dr_mcontext_t context = { .size = sizeof(context), .flags = DR_MC_ALL };
	DR_ASSERT(dr_get_mcontext(dr_get_current_drcontext(), &context));
	SAY("%lx %lx %lx %lx %d\n", context.rdi, context.xflags & EFLAGS_CF, context.simd[3].u64[0],
	    ((reg_t *)context.rsp)[-2], context.pc == address);
	context.rdi++;
	context.rsi++;
	context.xflags ^= EFLAGS_CF;
	context.simd[3].u64[0]++;
	DR_ASSERT(dr_set_mcontext(dr_get_current_drcontext(), &context));
}

static void show_one(long value)
{
	SAY("%ld\n", value);
}

static void context(void *drcontext, instrlist_t *list, instr_t *where)
{
	reg_id_t held = reserve(drcontext, list, where, DR_REG_RDI);
	drreg_reserve_aflags(drcontext, list, where);
	INSERT(clc);
	dr_insert_clean_call_ex(drcontext, list, where, (void *)change_context,
				DR_CLEANCALL_READS_APP_CONTEXT | DR_CLEANCALL_WRITES_APP_CONTEXT, 1,
				OPND_CREATE_INTPTR(instr_get_app_pc(where)));
	dr_insert_clean_call(drcontext, list, where, (void *)show_one, false, 1, opnd_create_reg(held));
	drreg_unreserve_aflags(drcontext, list, where);
	drreg_unreserve_register(drcontext, list, where, held);
}

static uint raw_offset;
static int thread_field, context_field;

static void no_context(void *drcontext, bool is_new)
{
	(void)drcontext, (void)is_new;
}

static void show_storage(void)
{
	void *drcontext = dr_get_current_drcontext();
	SAY("%lx %lx %lx %lx\n", *(reg_t *)((byte *)dr_get_dr_segment_base(DR_SEG_GS) + raw_offset),
	    drmgr_get_tls_field(drcontext, thread_field), drmgr_get_cls_field(drcontext, context_field),
	    dr_read_saved_reg(drcontext, SPILL_SLOT_9));
}

static void storage(void *drcontext, instrlist_t *list, instr_t *where)
{
	reg_id_t scratch = reserve(drcontext, list, where, DR_REG_R9);
	dr_insert_write_raw_tls(drcontext, list, where, DR_SEG_GS, raw_offset, DR_REG_RDI);
	drmgr_insert_write_tls_field(drcontext, thread_field, list, where, DR_REG_RSI, scratch);
	drmgr_insert_write_cls_field(drcontext, context_field, list, where, DR_REG_RAX, scratch);
	drmgr_insert_read_cls_field(drcontext, context_field, list, where, scratch);
	dr_save_reg(drcontext, list, where, scratch, SPILL_SLOT_9);
	dr_insert_clean_call(drcontext, list, where, (void *)show_storage, false, 0);
	drreg_unreserve_register(drcontext, list, where, scratch);
}

static drx_buf_t *buffers[3];
static long records;

// A record has the round's number, a constant, and bytes of the program's.
static void check_records(void *drcontext, void *base, size_t size)
{
	(void)drcontext;
	DR_ASSERT(size % RECORD_BYTES == 0 && size <= 1000);
	for (byte *record = base; record < (byte *)base + size; record += RECORD_BYTES, records++)
		DR_ASSERT(memcmp(record, &(int[]){ (int)records, -5, 0x64636261 }, 12) == 0 &&
			  memcmp(record + 12, "abcdefgh", 8) == 0 && record[RECORD_BYTES - 1] == '!');
}

static void fill_buffers(void *drcontext, instrlist_t *list, instr_t *where)
{
	reg_id_t pointer = reserve(drcontext, list, where, DR_REG_RAX);
	for (int i = 0; i < 3; i++) {
		drx_buf_insert_load_buf_ptr(drcontext, buffers[i], list, where, pointer);
		drx_buf_insert_buf_store(drcontext, buffers[i], list, where, pointer, DR_REG_NULL,
					 opnd_create_reg(DR_REG_RCX), OPSZ_4, 0);
		drx_buf_insert_buf_store(drcontext, buffers[i], list, where, pointer, DR_REG_NULL,
					 OPND_CREATE_INT32(-5), OPSZ_4, 4);
		if (i > 0) {
			drx_buf_insert_update_buf_ptr(drcontext, buffers[i], list, where, pointer,
						      DR_REG_NULL, 8);
			drx_buf_insert_buf_memcpy(drcontext, buffers[i], list, where, pointer, DR_REG_RDX,
						  i == 1 ? 7 : 72);
			continue;
		}
		for (int at = 8; at < RECORD_BYTES; at++)
			drx_buf_insert_buf_store(drcontext, buffers[0], list, where, pointer, DR_REG_NULL,
						 OPND_CREATE_INT8(at == RECORD_BYTES - 1
									  ? '!'
									  : "abcdabcdefgh"[(at - 8) % 12]),
						 OPSZ_1, (short)at);
		drx_buf_insert_update_buf_ptr(drcontext, buffers[0], list, where, pointer, DR_REG_NULL,
					      RECORD_BYTES);
	}
	drreg_unreserve_register(drcontext, list, where, pointer);
}

static void show_buffers(void *drcontext)
{
	SAY("%ld", records);
	for (int i = 1; i < 3; i++) {
		byte *end = drx_buf_get_buffer_ptr(drcontext, buffers[i]), *last = end - (i == 1 ? 15 : 80);
		SAY(" %d %.7s %ld", *(int *)last, last + 8,
		    end - (byte *)drx_buf_get_buffer_base(drcontext, buffers[i]));
	}
	SAY("\n");
}

static uint64 marks, blocks;

static void add_mark(void)
{
	marks++;
}

static bool is_write(void *drcontext, int number)
{
	(void)drcontext;
	return number == 1;
}

static bool show_marks(void *drcontext, int number)
{
	if (is_write(drcontext, number))
		show_one((long)marks);
	return true;
}

static void check_blocks(void)
{
	static uint64 before;
	DR_ASSERT(blocks > before);
	before = blocks;
}

static bool on_kill(process_id_t pid, int status)
{
	(void)status;
	SAY("spared %d\n", pid == dr_get_process_id());
	return true;
}

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *list, instr_t *where, bool for_trace,
			      bool translating, void *user_data)
{
	(void)tag, (void)for_trace, (void)translating, (void)user_data;
	if (is_mode("watched") && drmgr_is_first_instr(drcontext, where))
		drx_insert_counter_update(drcontext, list, where, SPILL_SLOT_1, &blocks, 1,
					  DRX_COUNTER_64BIT);
	if (!is_mark(where))
		return DR_EMIT_DEFAULT;
	if (is_mode("arguments"))
		arguments(drcontext, list, where);
	else if (is_mode("context"))
		context(drcontext, list, where);
	else if (is_mode("storage"))
		storage(drcontext, list, where);
	else if (is_mode("buffers"))
		fill_buffers(drcontext, list, where);
	else if (is_mode("counter"))
		dr_insert_clean_call(drcontext, list, where, (void *)add_mark, false, 0);
	else if (is_mode("watched"))
		dr_insert_clean_call(drcontext, list, where, (void *)check_blocks, false, 0);
	else if (is_mode("drreg_reserve_register"))
		reserve(drcontext, list, where, DR_REG_RBX);
	else if (is_mode("dr_insert_clean_call"))
		dr_insert_clean_call(drcontext, list, where, (void *)show_one, false, 1,
				     opnd_create_reg(DR_REG_XMM0));
	else if (is_mode("dr_insert_cbr_instrumentation"))
		dr_insert_cbr_instrumentation(drcontext, list, where, (void *)show_one);
	else if (is_mode("dr_save_reg"))
		dr_save_reg(drcontext, list, where, DR_REG_RAX, SPILL_SLOT_MAX + 1);
	else if (is_mode("drutil_expand_rep_string"))
		drutil_expand_rep_string(drcontext, list);
	return DR_EMIT_DEFAULT;
}

// Phases

static dr_emit_flags_t tell(void *drcontext, instrlist_t *list, bool for_trace, const char *name, void *data)
{
	if (!for_trace && has_mark(list))
		SAY("%d:%s%s ", drmgr_current_bb_phase(drcontext), name, data ? data : "");
	return DR_EMIT_DEFAULT;
}

#define PHASE(name, data, ...)                                                                     \
	static dr_emit_flags_t name(void *drcontext, void *tag, instrlist_t *list, bool for_trace, \
				    bool translating, ##__VA_ARGS__)                               \
	{                                                                                          \
		(void)tag, (void)translating;                                                      \
		return tell(drcontext, list, for_trace, #name, data);                              \
	}

PHASE(early, NULL)
PHASE(late, NULL)
PHASE(own, *data = "+own", void **data)
PHASE(begin, *data = "+shared", void **data)
PHASE(shared, data, void *data)

static dr_emit_flags_t at(void *drcontext, void *tag, instrlist_t *list, instr_t *where, bool for_trace,
			  bool translating, void *data)
{
	(void)tag, (void)translating;
	return is_mark(where) ? tell(drcontext, list, for_trace, "at", data) : DR_EMIT_DEFAULT;
}

static void register_phases(void)
{
	drmgr_instru_events_t all = { sizeof(all), begin, shared, at, shared, shared };
	drmgr_priority_t after_drreg = { sizeof(after_drreg), "x", NULL, DRMGR_PRIORITY_NAME_DRREG_LOW, 0 };
	DR_ASSERT(drmgr_register_bb_app2app_event(late, RANK("late", 5)) &&
		  drmgr_register_bb_app2app_event(early, RANK("early", -5)) &&
		  drmgr_register_bb_instrumentation_all_events(&all, NULL) &&
		  drmgr_register_bb_instrumentation_event(own, at, RANK("own", -1)) &&
		  drmgr_register_opcode_instrumentation_event(at, OP_nop_modrm, RANK("nop", 1), "+nop") &&
		  drmgr_register_opcode_instrumentation_event(at, OP_add, NULL, "+add") &&
		  drmgr_register_bb_meta_instru_event(late, NULL) &&
		  drmgr_register_bb_instru2instru_event(late, NULL) &&
		  drmgr_unregister_bb_instru2instru_event(late));
	DR_ASSERT(!drmgr_register_bb_app2app_event(late, RANK("late", 6)) &&
		  !drmgr_register_bb_instrumentation_event(NULL, at, &after_drreg) &&
		  !drmgr_unregister_bb_instru2instru_event(early));
}

static dr_emit_flags_t tell_if_hot(void *drcontext, void *tag, instrlist_t *list, bool for_trace,
				   bool translating)
{
	(void)tag, (void)translating;
	return tell(drcontext, list, !for_trace, "hot", NULL);
}

static void make_files(void)
{
	char name[MAXIMUM_PATH];
	for (int i = 0; i < 2; i++) {
		DR_ASSERT(drx_open_unique_appid_file(".", 7, "a", "log", 0, name, sizeof(name)) !=
			  INVALID_FILE);
		SAY("%s ", name);
	}
	DR_ASSERT(drx_open_unique_appid_dir(".", 7, "a", "log", name, sizeof(name)) &&
		  dr_directory_exists(name));
	drx_open_unique_file(name, "b", "txt", DRX_FILE_SKIP_OPEN, name, sizeof(name));
	SAY("%s %d %d\n", name, dr_file_exists(name), drx_open_unique_file("absent", "b", "c", 0, NULL, 0));
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id, (void)argc;
	reg_id_t segment;
	mode = argv[1];
	DR_ASSERT(drx_init() && dr_raw_tls_calloc(&segment, &raw_offset, 2, 64) && raw_offset % 64 == 0);
	thread_field = drmgr_register_tls_field();
	if (is_mode("files")) {
		make_files();
		return;
	}
	if (is_mode("rewrite"))
		drmgr_register_bb_app2app_event(tell_if_hot, NULL);
	else
		drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	if (is_mode("storage"))
		context_field = drmgr_register_cls_field(no_context, no_context);
	if (is_mode("phases"))
		register_phases();
	if (is_mode("kill"))
		drx_register_soft_kills(on_kill);
	if (is_mode("counter")) {
		drmgr_register_filter_syscall_event(is_write);
		drmgr_register_pre_syscall_event(show_marks);
	}
	if (is_mode("buffers")) {
		buffers[0] = drx_buf_create_trace_buffer(1000, check_records);
		buffers[1] = drx_buf_create_circular_buffer(DRX_BUF_FAST_CIRCULAR_BUFSZ);
		buffers[2] = drx_buf_create_circular_buffer(800);
		drmgr_register_thread_exit_event_ex(show_buffers, RANK(NULL, 0));
	}
}
