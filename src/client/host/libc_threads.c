// Gives the program's threads control blocks of the private C library, as its pthread_create() would. That
// takes functions which glibc exports for itself and its debuggers.
#include <dlfcn.h>
#include <locale.h>
#include <string.h>

#include "client/host/core/lock.h"
#include "client/host/core/machine.h"
#include "client/host/core/thread.h"
#include "client/host/libc.h"
#include "trace/client/private_libc.h"

// The start of a control block, which the ABI and the compilers fix.
struct control_block {
	void *self, *table, *descriptor;
	int has_other_threads, scope_flag;
	uint64_t unused, stack_guard, pointer_guard;
};

// How glibc describes a field to debuggers.
struct field {
	uint32_t bits, count, offset;
};

static struct {
	void *(*allocate)(void *memory);
	void (*deallocate)(void *block, bool frees_memory);
	void (*run_destructors)(void);
	char *is_single_threaded;
	const struct field *tid, *list;
} glibc;

static struct control_block *first;
// Making a block takes one. This is lent to whoever has none.
static struct control_block *maker;
static struct lock maker_lock;

static struct control_block *make_block(pid_t tid)
{
	struct control_block *block = glibc.allocate(NULL);
	if (!block)
		return NULL;
	block->self = block->descriptor = block;
	block->has_other_threads = true;
	block->stack_guard = first->stack_guard;
	block->pointer_guard = first->pointer_guard;
	memcpy((char *)block + glibc.tid->offset, &tid, sizeof(tid));
	void **list = (void **)((char *)block + glibc.list->offset);
	list[0] = list[1] = list;
	return block;
}

bool libc_find(void *slot, const char *name, struct error *err)
{
	void *address = dlsym(RTLD_DEFAULT, name);
	memcpy(slot, &address, sizeof(address));
	return address || fail(err, "this C library has no %s; clients need glibc 2.34 or later", name);
}

bool libc_threads_prepare(struct error *err)
{
	const pid_t no_threads_id = 0x3fffffff;
	static const struct {
		void *slot;
		const char *name;
	} wanted[] = {
		{ &glibc.allocate, "_dl_allocate_tls" },
		{ &glibc.deallocate, "_dl_deallocate_tls" },
		{ &glibc.run_destructors, "__call_tls_dtors" },
		{ &glibc.tid, "_thread_db_pthread_tid" },
		{ &glibc.list, "_thread_db_pthread_list" },
		{ &glibc.is_single_threaded, "__libc_single_threaded" },
	};
	for (size_t i = 0; i < COUNT(wanted); i++)
		if (!libc_find(wanted[i].slot, wanted[i].name, err))
			return false;
	first = (struct control_block *)read_fs();
	first->has_other_threads = true;
	*glibc.is_single_threaded = false;
	maker = make_block(no_threads_id);
	return maker || fail(err, "there is too little memory");
}

// The compiler must not move a use of thread-local data across a change of %fs.
static __attribute__((noinline)) void start_block(void)
{
	uselocale(LC_GLOBAL_LOCALE);
}

uint64_t libc_thread_create(pid_t tid)
{
	if (!host.is_private)
		return 0;
	uint64_t fs = read_fs();
	lock_take(&maker_lock);
	write_fs((uint64_t)maker);
	struct control_block *block = make_block(tid);
	if (!block)
		host_misuse("there is no memory for one more thread's data");
	write_fs((uint64_t)block);
	lock_release(&maker_lock);
	start_block();
	write_fs(fs);
	return (uint64_t)block;
}

void libc_thread_destroy(uint64_t block)
{
	if (!block || block == (uint64_t)first)
		return;
	uint64_t fs = read_fs();
	lock_take(&maker_lock);
	write_fs((uint64_t)maker);
	glibc.deallocate((void *)block, true);
	write_fs(fs);
	lock_release(&maker_lock);
}

void libc_thread_finish(void)
{
	if (!host.is_private)
		return;
	glibc.run_destructors();
	stylet_trace_thread_ending();
}

void libc_threads_after_fork(void)
{
	maker_lock = (struct lock){ 0 };
}
