// Protection keys. A thread's rights to a key are in a register of its own, so it can step over a watched
// page while that stays shut to the others.
#include <cpuid.h>

#include "agent/watch/internal.h"

enum { NO_ACCESS = 1, NO_WRITE = 2, RIGHTS_COMPONENT = 9, STATE_LEAF = 0xd };

static int keys[2]; // for pages whose writes are watched, and whose reads are too; 0 if there are none
static uint32_t rights_offset; // in the vector state

void keys_take(void)
{
	int64_t first = SYS(pkey_alloc, 0, NO_WRITE), second = first > 0 ? SYS(pkey_alloc, 0, NO_ACCESS) : -1;
	uint32_t unused;
	if (first > 0 && second < 0)
		SYS(pkey_free, first);
	if (second < 0)
		return;
	__cpuid_count(STATE_LEAF, RIGHTS_COMPONENT, unused, rights_offset, unused, unused);
	keys[false] = (int)first;
	keys[true] = (int)second;
}

void keys_forget(void)
{
	for (int i = 0; i < 2 && keys[i]; i++)
		SYS(pkey_free, keys[i]);
	keys[false] = keys[true] = 0;
}

int key_for(bool with_reads)
{
	return keys[with_reads];
}

static uint32_t with_opening(uint32_t rights, enum opening opening)
{
	for (int with_reads = 0; with_reads < 2; with_reads++) {
		uint32_t denied = opening == OPEN_TO_WRITE        ? 0
				  : with_reads && opening == SHUT ? NO_ACCESS | NO_WRITE
								  : NO_WRITE;
		rights = (rights & ~(3U << 2 * keys[with_reads])) | denied << 2 * keys[with_reads];
	}
	return rights;
}

void keys_shut(void)
{
	uint32_t rights;
	if (!keys[false])
		return;
	__asm__ volatile("rdpkru" : "=a"(rights) : "c"(0) : "rdx");
	__asm__ volatile("wrpkru" : : "a"(with_opening(rights, SHUT)), "c"(0), "d"(0) : "memory");
}

void keys_set(struct sigcontext *machine, enum opening opening)
{
	if (!keys[false])
		return;
	__u64 *present = &((struct _xstate *)machine->fpstate)->xstate_hdr.xfeatures;
	uint32_t *rights = (uint32_t *)((char *)machine->fpstate + rights_offset);
	*rights = with_opening(*present >> RIGHTS_COMPONENT & 1 ? *rights : 0, opening);
	*present |= 1U << RIGHTS_COMPONENT;
}
