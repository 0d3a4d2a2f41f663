// Small calls that callbacks make all the time. They use neither libc nor a vector register.
#include "client/api/services.h"
#include "dr_ir_opnd.h"

void *dr_get_current_drcontext(void)
{
	return calling_thread() ?: host.stage == HOST_ABSENT ? GLOBAL_DCONTEXT : NULL;
}

thread_id_t dr_get_thread_id(void *drcontext)
{
	return drcontext == GLOBAL_DCONTEXT ? (thread_id_t)RAW(gettid)
					    : named_thread(drcontext, __func__)->tid;
}

void *dr_get_tls_field(void *drcontext)
{
	return api_of(named_thread(drcontext, __func__))->tls_field;
}

void dr_set_tls_field(void *drcontext, void *value)
{
	api_of(named_thread(drcontext, __func__))->tls_field = value;
}

void dr_thread_yield(void)
{
	RAW(sched_yield);
}

int dr_atomic_add32_return_sum(volatile int *dest, int val)
{
	return __atomic_add_fetch(dest, val, __ATOMIC_SEQ_CST);
}

int64 dr_atomic_add64_return_sum(volatile int64 *dest, int64 val)
{
	return __atomic_add_fetch(dest, val, __ATOMIC_SEQ_CST);
}

int dr_atomic_load32(volatile int *src)
{
	return __atomic_load_n(src, __ATOMIC_ACQUIRE);
}

int64 dr_atomic_load64(volatile int64 *src)
{
	return __atomic_load_n(src, __ATOMIC_ACQUIRE);
}

void dr_atomic_store32(volatile int *dest, int val)
{
	__atomic_store_n(dest, val, __ATOMIC_SEQ_CST);
}

void dr_atomic_store64(volatile int64 *dest, int64 val)
{
	__atomic_store_n(dest, val, __ATOMIC_SEQ_CST);
}

static uint random_state;
static bool is_seeded;

void dr_set_random_seed(uint seed)
{
	__atomic_store_n(&random_state, seed, __ATOMIC_RELAXED);
	is_seeded = true;
}

uint dr_get_random_seed(void)
{
	if (!is_seeded)
		dr_set_random_seed((uint)__builtin_ia32_rdtsc());
	return __atomic_load_n(&random_state, __ATOMIC_RELAXED);
}

// A counter that steps by the golden ratio, through MurmurHash3's finalizer.
uint dr_get_random_value(uint max)
{
	dr_get_random_seed();
	uint value = __atomic_add_fetch(&random_state, 0x9e3779b9, __ATOMIC_RELAXED);
	value = (value ^ value >> 16) * 0x85ebca6b;
	value = (value ^ value >> 13) * 0xc2b2ae35;
	return (uint)((uint64)(value ^ value >> 16) * max >> 32);
}

// Whether an entry of -ignore_assert_list is `*`, or this line of a path that ends in its file.
static bool names_place(const char *entry, const char *path, int line)
{
	if (entry[0] == '*' && (!entry[1] || entry[1] == ';'))
		return true;
	for (const char *tail = path; *tail; tail++) {
		if (tail != path && tail[-1] != '/')
			continue;
		size_t at = 0;
		while (tail[at] && tail[at] == entry[at])
			at++;
		if (tail[at] || entry[at++] != ':')
			continue;
		uint64 number = 0;
		for (; entry[at] >= '0' && entry[at] <= '9'; at++)
			number = number * 10 + (uint64)(entry[at] - '0');
		return number == (uint64)line && (!entry[at] || entry[at] == ';');
	}
	return false;
}

void dr_assert_failed(const char *file, int line, const char *condition, const char *msg)
{
	const char *list = host.settings.options.ignore_assert_list;
	for (const char *entry = list; entry && *entry; entry++)
		if ((entry == list || entry[-1] == ';') && names_place(entry, file, line))
			return;
	host_misuse("ASSERT FAILURE: %s:%d: %s (%s)", file, line, condition, msg);
}

void *dr_get_dr_segment_base(reg_id_t tls_register)
{
	struct host_thread *thread = calling_thread();
	return tls_register == DR_SEG_GS && thread ? api_of(thread)->acting_for ?: thread : NULL;
}
