// Slots for clients at the end of each thread's page.
#include "client/instrument/raw_tls.h"

#include <string.h>

#include "client/host/core/lock.h"
#include "client/host/core/thread.h"
#include "client/host/threads.h"
#include "dr_api.h"
#include "dr_tools.h"

enum { SLOTS = (GS_THREAD - GS_RAW_TLS) / 8 };

// Under host_lock().
static bool is_taken[SLOTS];

struct range {
	uint first, count;
};

static bool has_any(struct range range, bool state)
{
	return memchr(is_taken + range.first, state, range.count);
}

static void clear_slots(struct host_thread *thread, void *user)
{
	const struct range *range = user;
	memset(thread->raw_tls + 8 * (size_t)range->first, 0, 8 * (size_t)range->count);
}

bool dr_raw_tls_calloc(reg_id_t *tls_register, uint *offset, uint num_slots, uint alignment)
{
	require(tls_register && offset, "a result is NULL");
	require(!(alignment & (alignment - 1)), "the alignment must be a power of two, or 0");
	*tls_register = DR_SEG_GS;
	if (!num_slots || num_slots > SLOTS || host.stage == HOST_ABSENT)
		return false;
	struct range range = { 0, num_slots };
	host_lock();
	while (range.first + num_slots <= SLOTS &&
	       ((GS_RAW_TLS + 8 * range.first) % (alignment ?: 1) || has_any(range, true)))
		range.first++;
	bool is_found = range.first + num_slots <= SLOTS;
	if (is_found)
		memset(is_taken + range.first, true, num_slots);
	host_unlock();
	if (is_found) {
		*offset = GS_RAW_TLS + 8 * range.first;
		threads_visit(clear_slots, &range);
	}
	return is_found;
}

bool dr_raw_tls_cfree(uint offset, uint num_slots)
{
	struct range range = { (offset - GS_RAW_TLS) / 8, num_slots };
	if (offset % 8 || range.first >= SLOTS || num_slots > SLOTS - range.first)
		return false;
	host_lock();
	bool was_taken = !has_any(range, false);
	if (was_taken)
		memset(is_taken + range.first, false, num_slots);
	host_unlock();
	return was_taken;
}

void raw_tls_forget(void)
{
	memset(is_taken, false, sizeof(is_taken));
}
