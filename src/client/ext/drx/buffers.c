// Buffers that inserted code writes with no test for their end: guard pages follow, and the fault is dealt
// with here. Two slots of raw storage hold each thread's pointer and base.
#include <signal.h>
#include <string.h>

#include "client/api/services.h"
#include "client/ext/drx/forget.h"
#include "client/host/core/lock.h"
#include "client/host/threads.h"
#include "client/instrument/loans.h"
#include "drx.h"

// The guard covers the longest stride and offset.
enum { MOST_BUFFERS = 32, GUARD_BYTES = 128 << 10, MOST_INLINE_COPY = 64 };

struct _drx_buf_t {
	size_t size; // 0 when it is free
	drx_buf_full_cb_t full;
	uint slots;
	bool wraps; // by keeping to the pointer's low 16 bits
};

struct share {
	byte *pointer, *base;
};

// Changed under host_lock().
static drx_buf_t buffers[MOST_BUFFERS];
static unsigned buffer_count;

#define each_buffer(buf)                                                    \
	for (drx_buf_t *buf = buffers; buf < buffers + MOST_BUFFERS; buf++) \
		if (buf->size)

static struct share *share_of(void *thread, const drx_buf_t *buf)
{
	return (struct share *)((byte *)thread + buf->slots);
}

static size_t whole_pages(const drx_buf_t *buf)
{
	return ROUND_UP(buf->size, dr_page_size());
}

static byte *mapping_for(const drx_buf_t *buf)
{
	size_t usable = whole_pages(buf), slack = buf->wraps ? buf->size : 0;
	byte *mapped = map_pages(NULL, slack + usable + GUARD_BYTES, DR_MEMPROT_NONE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (!mapped)
		return NULL;
	byte *start = mapped;
	if (buf->wraps) { // it has no guard, but room for the end of a record
		start = (byte *)ROUND_UP((uintptr_t)mapped, buf->size);
		munmap(mapped, (size_t)(start - mapped));
		munmap(start + usable + GUARD_BYTES, slack - (size_t)(start - mapped));
	}
	return mprotect(start, usable + (buf->wraps ? GUARD_BYTES : 0), PROT_READ | PROT_WRITE) ? NULL
												: start;
}

static void give_memory(struct host_thread *thread, void *user)
{
	const drx_buf_t *buf = user;
	struct share *share = share_of(thread, buf);
	if (share->base)
		return;
	byte *start = mapping_for(buf);
	if (!start)
		host_misuse("drx_buf: there is no memory for a thread's buffer of %zu bytes", buf->size);
	share->pointer = share->base = start + whole_pages(buf) - buf->size;
}

static void take_memory(struct host_thread *thread, void *user)
{
	const drx_buf_t *buf = user;
	struct share *share = share_of(thread, buf);
	if (share->base)
		munmap(share->base + buf->size - whole_pages(buf), whole_pages(buf) + GUARD_BYTES);
	*share = (struct share){ 0 };
}

static void hand_over(void *drcontext, const drx_buf_t *buf)
{
	struct share *share = share_of(drcontext, buf);
	size_t used = (size_t)(share->pointer - share->base);
	share->pointer = share->base;
	if (buf->full)
		buf->full(drcontext, share->base, used < buf->size ? used : buf->size);
}

static void thread_begins(void *drcontext)
{
	each_buffer(buf)
		give_memory(drcontext, buf);
}

// One buffer's callback may read another.
static void thread_ends(void *drcontext)
{
	each_buffer(buf)
		if (buf->full && share_of(drcontext, buf)->base)
			hand_over(drcontext, buf);
}

static void thread_has_ended(void *drcontext)
{
	each_buffer(buf)
		take_memory(drcontext, buf);
}

// Returns by how much the record that is being written has moved back.
static size_t start_over(void *drcontext, const drx_buf_t *buf)
{
	struct share *share = share_of(drcontext, buf);
	byte *record = share->pointer, *end = share->base + buf->size;
	if (record == share->base)
		host_misuse("drx_buf: a record does not fit a buffer of %zu bytes", buf->size);
	hand_over(drcontext, buf);
	if (record < end)
		memmove(share->base, record, (size_t)(end - record));
	return (size_t)(record - share->base);
}

static reg_id_t base_of_store(void *drcontext, byte *pc)
{
	instr_noalloc_t room;
	instr_noalloc_init(drcontext, &room);
	instr_t *store = instr_from_noalloc(&room);
	bool is_store = decode(drcontext, pc, store) && instr_num_dsts(store) &&
			opnd_is_base_disp(instr_get_dst(store, 0));
	return is_store ? opnd_get_base(instr_get_dst(store, 0)) : DR_REG_NULL;
}

static dr_signal_action_t on_signal(void *drcontext, dr_siginfo_t *info)
{
	if (info->sig != SIGSEGV || !info->raw_mcontext_valid)
		return DR_SIGNAL_DELIVER;
	each_buffer(buf) {
		byte *base = share_of(drcontext, buf)->base;
		if (!base || (size_t)(info->access_address - (base + buf->size)) >= GUARD_BYTES)
			continue;
		reg_id_t pointer = base_of_store(drcontext, info->raw_mcontext->pc);
		if (!reg_is_64bit(pointer))
			break;
		reg_set_value(pointer, info->raw_mcontext,
			      reg_get_value(pointer, info->raw_mcontext) - start_over(drcontext, buf));
		return DR_SIGNAL_SUPPRESS;
	}
	return DR_SIGNAL_DELIVER;
}

#define RANK(name, priority) (&(drmgr_priority_t){ sizeof(drmgr_priority_t), name, NULL, NULL, priority })

static void watch_threads(void)
{
	drmgr_register_thread_init_event_ex(
		thread_begins, RANK(DRMGR_PRIORITY_NAME_DRX_BUF_INIT, DRMGR_PRIORITY_THREAD_INIT_DRX_BUF));
	drmgr_register_thread_exit_event_ex(
		thread_ends, RANK(DRMGR_PRIORITY_NAME_DRX_BUF_EXIT, DRMGR_PRIORITY_THREAD_EXIT_DRX_BUF));
	drmgr_register_thread_exit_event_ex(thread_has_ended, RANK(NULL, INT32_MAX));
	drmgr_register_signal_event_ex(on_signal, RANK(NULL, INT32_MIN));
}

static void stop_watching_threads(void)
{
	drmgr_unregister_thread_init_event(thread_begins);
	drmgr_unregister_thread_exit_event(thread_ends);
	drmgr_unregister_thread_exit_event(thread_has_ended);
	drmgr_unregister_signal_event(on_signal);
}

static void give_memory_if_begun(struct host_thread *thread, void *user)
{
	if (thread->has_begun)
		give_memory(thread, user);
}

static drx_buf_t *create(drx_buf_t wanted)
{
	reg_id_t segment;
	if (!wanted.size || wanted.size > SIZE_MAX / 2 || !dr_raw_tls_calloc(&segment, &wanted.slots, 2, 0))
		return NULL;
	host_lock();
	drx_buf_t *buf = buffer_count < MOST_BUFFERS ? buffers : NULL;
	while (buf && buf->size)
		buf++;
	bool is_first = buf && !buffer_count++;
	if (buf)
		*buf = wanted;
	host_unlock();
	if (is_first)
		watch_threads();
	if (buf)
		threads_visit(give_memory_if_begun, buf);
	else
		dr_raw_tls_cfree(wanted.slots, 2);
	return buf;
}

drx_buf_t *drx_buf_create_circular_buffer(size_t buf_size)
{
	return create((drx_buf_t){ buf_size, .wraps = buf_size == DRX_BUF_FAST_CIRCULAR_BUFSZ });
}

drx_buf_t *drx_buf_create_trace_buffer(size_t buffer_size, drx_buf_full_cb_t full_cb)
{
	return create((drx_buf_t){ buffer_size, .full = full_cb });
}

static bool is_buffer(const drx_buf_t *buf)
{
	return buf >= buffers && buf < buffers + MOST_BUFFERS && buf->size;
}

bool drx_buf_free(drx_buf_t *buf)
{
	if (!is_buffer(buf))
		return false;
	// Threads that run on through the exit events may still be writing.
	if (host.stage != HOST_ENDING)
		threads_visit(take_memory, buf);
	dr_raw_tls_cfree(buf->slots, 2);
	host_lock();
	buf->size = 0;
	bool is_last = !--buffer_count;
	host_unlock();
	if (is_last)
		stop_watching_threads();
	return true;
}

void drx_buffers_forget(void)
{
	memset(buffers, 0, sizeof(buffers));
	buffer_count = 0;
}

#define CHECKED(buf) (require(is_buffer(buf), "that is no buffer"), buf)
#define SHARE(drcontext, buf) share_of(named_thread(drcontext, __func__), CHECKED(buf))

void *drx_buf_get_buffer_ptr(void *drcontext, drx_buf_t *buf)
{
	return SHARE(drcontext, buf)->pointer;
}

void drx_buf_set_buffer_ptr(void *drcontext, drx_buf_t *buf, void *new_ptr)
{
	struct share *share = SHARE(drcontext, buf);
	require((size_t)((byte *)new_ptr - share->base) <= buf->size, "the pointer is outside the buffer");
	share->pointer = new_ptr;
}

void *drx_buf_get_buffer_base(void *drcontext, drx_buf_t *buf)
{
	return SHARE(drcontext, buf)->base;
}

size_t drx_buf_get_buffer_size(void *drcontext, drx_buf_t *buf)
{
	(void)drcontext;
	return CHECKED(buf)->size;
}

// Inserted code

static opnd_t pointer_slot(const drx_buf_t *buf)
{
	return gs_word((int)(buf->slots + offsetof(struct share, pointer)));
}

void drx_buf_insert_load_buf_ptr(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
				 reg_id_t buf_ptr)
{
	opnd_t slot = pointer_slot(CHECKED(buf)), pointer = whole(checked_gpr(buf_ptr, __func__));
	PUT(PLACE(drcontext, ilist, where), mov_ld, pointer, slot);
}

void drx_buf_insert_update_buf_ptr(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
				   reg_id_t buf_ptr, reg_id_t scratch, ushort stride)
{
	(void)scratch;
	const struct place *at = PLACE(drcontext, ilist, where);
	enum gpr pointer = checked_gpr(buf_ptr, __func__);
	opnd_t changed = part_of(pointer, CHECKED(buf)->wraps ? OPSZ_2 : OPSZ_8);
	PUT(at, lea, changed, sum_of(pointer, stride));
	PUT(at, mov_st, pointer_slot(buf), whole(pointer));
}

bool drx_buf_insert_buf_store(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
			      reg_id_t buf_ptr, reg_id_t scratch, opnd_t opnd, opnd_size_t opsz, short offset)
{
	(void)buf, (void)scratch;
	const struct place *at = PLACE(drcontext, ilist, where);
	opnd_t field =
		opnd_create_base_disp(id_of(checked_gpr(buf_ptr, __func__)), DR_REG_NULL, 0, offset, opsz);
	if (opsz != OPSZ_1 && opsz != OPSZ_2 && opsz != OPSZ_4 && opsz != OPSZ_8)
		return false;
	if (opnd_is_reg(opnd) && reg_is_gpr(opnd_get_reg(opnd))) {
		opnd_t value = opnd_get_size(opnd) == opsz ? opnd : part_of(gpr_of(opnd_get_reg(opnd)), opsz);
		PUT(at, mov_st, field, value);
	} else if (!opnd_is_immed_int(opnd)) {
		return false;
	} else if (opsz == OPSZ_8) {
		instrlist_insert_mov_immed_ptrsz(drcontext, opnd_get_immed_int(opnd), field, ilist, where,
						 NULL, NULL);
	} else {
		unsigned unused_bits = 64 - opnd_size_in_bits(opsz);
		int64_t value = (int64_t)((uint64_t)opnd_get_immed_int(opnd) << unused_bits) >> unused_bits;
		PUT(at, mov_st, field, opnd_create_immed_int(value, opsz));
	}
	return true;
}

static void copy_in(const drx_buf_t *buf, const void *from, size_t size)
{
	struct share *share = share_of(thread_self(), buf);
	while (!buf->wraps && share->pointer + size > share->base + buf->size)
		start_over(thread_self(), buf);
	memcpy(share->pointer, from, size);
}

void drx_buf_insert_buf_memcpy(void *drcontext, drx_buf_t *buf, instrlist_t *ilist, instr_t *where,
			       reg_id_t dst, reg_id_t src, ushort len)
{
	const struct place *at = PLACE(drcontext, ilist, where);
	uint32_t taken = GPR_BIT(checked_gpr(dst, __func__)) | GPR_BIT(checked_gpr(src, __func__));
	if (len > MOST_INLINE_COPY) {
		PUT(at, mov_st, pointer_slot(CHECKED(buf)), opnd_create_reg(dst));
		dr_insert_clean_call(drcontext, ilist, where, copy_in, false, 3, OPND_CREATE_INTPTR(buf),
				     opnd_create_reg(src), OPND_CREATE_INT32(len));
		drx_buf_insert_load_buf_ptr(drcontext, buf, ilist, where, dst);
	} else {
		enum gpr carrier = least_needed(where, LENDABLE_GPRS & ~taken);
		PUT(at, mov_st, brief_slot(0), whole(carrier));
		for (int done = 0, step = 8; done < len; done += step) {
			while (step > len - done)
				step /= 2;
			opnd_size_t size = opnd_size_from_bytes(step);
			PUT(at, mov_ld, part_of(carrier, size),
			    opnd_create_base_disp(src, DR_REG_NULL, 0, done, size));
			PUT(at, mov_st, opnd_create_base_disp(dst, DR_REG_NULL, 0, done, size),
			    part_of(carrier, size));
		}
		PUT(at, mov_ld, whole(carrier), brief_slot(0));
	}
	drx_buf_insert_update_buf_ptr(drcontext, buf, ilist, where, dst, DR_REG_NULL, len);
}
