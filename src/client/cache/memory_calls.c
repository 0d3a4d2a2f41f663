// Keeps the regions, and so the translations, in step with the program's calls that change its memory.
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "client/cache/dispatch.h"
#include "client/cache/store/events.h"
#include "client/cache/store/regions.h"
#include "client/host/core/lock.h"
#include "client/host/core/machine.h"

static uint64_t page_end(uint64_t start, uint64_t size)
{
	return start + ROUND_UP(size, PAGE_BYTES);
}

// Before the call, since another thread may map the range as soon as it is free.
void memory_before_munmap(const uint64_t *argument)
{
	if (argument[0] % PAGE_BYTES)
		return;
	host_lock();
	regions_unmapped(argument[0], page_end(argument[0], argument[1]));
	host_unlock();
	deletions_report();
}

static void follow_memory(const struct system_call_state *call, uint64_t result)
{
	const uint64_t *argument = call->arguments;
	uint64_t end = page_end(argument[0], argument[1]);
	host_lock();
	switch (call->number) {
	case SYS_mmap:
		regions_mapped(result, page_end(result, argument[1]), (int)argument[2], (int)argument[3]);
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		regions_protected(argument[0], end, (int)argument[2]);
		if (argument[2] & PROT_GROWSDOWN)
			regions_doubt();
		break;
	case SYS_madvise:
		regions_emptied(argument[0], end);
		break;
	case SYS_mremap:
		if (regions_matter(argument[0], end + !argument[1]))
			regions_doubt();
		if (argument[1])
			regions_unmapped(argument[0], end);
		regions_unmapped(result, page_end(result, argument[2]));
		break;
	default:
		regions_doubt();
		break;
	}
	host_unlock();
	deletions_report();
}

// A call that fails at a hole has changed what lies before it.
static void doubt_protection(const uint64_t *argument)
{
	host_lock();
	regions_emptied(argument[0], page_end(argument[0], argument[1]));
	regions_doubt();
	host_unlock();
	deletions_report();
}

static bool changes_memory(const struct system_call_state *call)
{
	switch (call->number) {
	case SYS_mmap:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_mremap:
	case SYS_shmat:
	case SYS_shmdt:
		return true;
	case SYS_madvise:
		return call->arguments[2] == MADV_DONTNEED || call->arguments[2] == MADV_FREE;
	default:
		return false;
	}
}

void memory_after_call(const struct system_call_state *call, uint64_t result)
{
	if (!is_errno(result) && changes_memory(call))
		follow_memory(call, result);
	else if (result == -(uint64_t)ENOMEM &&
		 (call->number == SYS_mprotect || call->number == SYS_pkey_mprotect))
		doubt_protection(call->arguments);
}
