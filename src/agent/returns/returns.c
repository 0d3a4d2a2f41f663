// Return probes on calls that do not end at a patched `ret`. The return address is replaced by a stub that
// belongs to the real address for good, so a lost record can never send the program astray.
#include "agent/core/events.h"
#include "agent/core/hooks.h"
#include "agent/core/system.h"
#include "agent/core/threads.h"
#include "agent/returns/calls.h"

// Each stub pushes its entry here.
uint64_t real_returns[STUB_COUNT];

enum { INDEX_BITS = 17, SHOWN_RETURN_SITE = UINT32_MAX - 1 };

static uint32_t stub_index[1 << INDEX_BITS]; // by hash: a stub's number + 1, never removed
static uint32_t stubs_used;

uint64_t real_return(uint64_t address)
{
	return is_stub(address) ? real_returns[(address - (uint64_t)stubs) / STUB_BYTES] : address;
}

void restore_return(const struct call_record *record)
{
	static uint64_t readable_page, readable_in_run;
	uint64_t *slot = (uint64_t *)record->frame, page = record->frame & -PAGE_BYTES;
	if (record->kind == CALL_PLAIN || !slot)
		return;
	// The stack may be gone, and a command must not fault. The kernel reads the word before it refuses
	// this call.
	if ((page != readable_page || readable_in_run != agent.run) &&
	    SYS(rt_sigprocmask, -1UL, record->frame, 0, sizeof(sigset_t)) != -EINVAL)
		return;
	readable_page = page;
	readable_in_run = agent.run;
	if (is_stub(*slot) && real_return(*slot) == record->return_address)
		*slot = record->return_address;
}

static uint32_t *index_slot(uint64_t address)
{
	// Near addresses hash near each other, so that a small program touches few pages.
	for (uint64_t at = (address >> 2) + (address >> 19) * 40503;; at++) {
		uint32_t *slot = &stub_index[at % (1 << INDEX_BITS)];
		uint32_t number = __atomic_load_n(slot, __ATOMIC_ACQUIRE);
		if (!number || real_returns[number - 1] == address)
			return slot;
	}
}

// The stub's return address, or 0 if none is left.
static uint64_t stub_for(uint64_t address)
{
	uint32_t number = *index_slot(address);
	if (!number || real_returns[number - 1] != address) {
		agent_lock();
		uint32_t *slot = index_slot(address);
		if (!*slot && stubs_used < STUB_COUNT) {
			real_returns[stubs_used++] = address;
			__atomic_store_n(slot, stubs_used, __ATOMIC_RELEASE);
		}
		number = *slot;
		agent_unlock();
	}
	return number ? (uint64_t)stubs + (uint64_t)(number - 1) * STUB_BYTES + STUB_RETURN : 0;
}

static const struct return_hook *hook_of(uint32_t site)
{
	const struct shared_site *sites = shared_part(agent.script->layout.sites);
	uint32_t index = __atomic_load_n(&sites[site % SITE_LIMIT].hook, __ATOMIC_RELAXED);
	const struct return_hook *hooks = (const struct return_hook *)script_part(agent.script->hooks);
	return index < agent.script->hook_count ? &hooks[index] : NULL;
}

static bool run_body(uint32_t offset, struct hook *hook, void *pouch, uint32_t site)
{
	return ((handler_body *)(uint64_t)script_part(offset))(&hook->registers, pouch, site);
}

static bool convert_record(struct thread *thread, struct call_record record)
{
	if (!calls_find(thread, record.frame, *(uint64_t *)record.frame, record.site))
		return false;
	// With nothing in its pouch, a host has nothing to do at the return.
	if (agent.host && calls_top(thread)->size == sizeof(record)) {
		calls_pop(thread);
		return false;
	}
	calls_top(thread)->return_address = record.return_address;
	calls_top(thread)->kind = record.kind;
	return true;
}

// Leaves on top a record for the call that ends at a stub, made from the entry's if there is one.
static bool record_call(struct thread *thread, struct hook *hook, struct call_record record, bool at_entry)
{
	if (agent.host)
		return convert_record(thread, record);
	const struct return_hook *probe = hook_of(record.site);
	if (!probe)
		return false;
	if (probe->fill && !at_entry)
		return convert_record(thread, record);
	void *pouch = calls_reserve(thread, probe->pouch_bytes);
	if (probe->fill && !run_body(probe->fill, hook, pouch, record.site))
		return false;
	calls_push(thread, probe->pouch_bytes, record);
	return true;
}

// Returns the stub that it put in, or 0.
static uint64_t replace_return(struct thread *thread, struct hook *hook)
{
	uint64_t *slot = (uint64_t *)hook->registers.value[RSP];
	bool is_chained = is_stub(*slot);
	if (agent.keeps_returns && !is_chained) {
		count_loss(LOSS_UNWINDER);
		return 0;
	}
	uint64_t stub = is_chained ? *slot : stub_for(*slot);
	if (!stub) {
		count_loss(LOSS_RETURN_STUBS);
		return 0;
	}
	uint32_t operand = hook_operand(thread, hook);
	struct call_record record = { .frame = (uint64_t)slot,
				      .return_address = real_return(*slot),
				      .kind = is_chained ? CALL_CHAINED : CALL_FIRST };
	// Backwards, so that the probes fire in the script's order.
	for (uint32_t i = operand >> REPLACE_COUNT_SHIFT & REPLACE_MOST_SITES; i--;) {
		record.site = operand % (1 << REPLACE_COUNT_SHIFT) + i;
		if (record_call(thread, hook, record, operand & REPLACE_AT_ENTRY))
			record.kind = CALL_CHAINED;
	}
	if (is_chained || record.kind == CALL_FIRST)
		return 0;
	*slot = stub;
	return stub;
}

void replace_top_return(void)
{
	struct call_record *record = calls_top(this_thread());
	uint64_t *slot = (uint64_t *)record->frame;
	bool is_chained = is_stub(*slot);
	uint64_t stub = is_chained ? *slot : agent.keeps_returns ? 0 : stub_for(*slot);
	if (!stub)
		return;
	record->return_address = real_return(stub);
	record->kind = is_chained ? CALL_CHAINED : CALL_FIRST;
	*slot = stub;
}

void hook_replace_return(struct thread *thread, struct hook *hook)
{
	uint64_t stub = 0, after_call = hook_return_address(thread, hook);
	if (gate_pass(thread)) {
		stub = replace_return(thread, hook);
		gate_leave(thread);
	}
	// Going on through the stub's call keeps the CPU's return predictor in step.
	char *dropped_sp = (char *)hook->registers.value[RSP] + 8;
	*(uint64_t *)(dropped_sp + REPLACE_TARGET_SLOT) =
		stub ? stub - STUB_RETURN : after_call + REPLACE_DECLINED;
	*(uint64_t *)(dropped_sp + STUB_RESUME_SLOT) = after_call + REPLACE_RESUME;
}

static void end_call(struct thread *thread, struct hook *hook)
{
	struct call_record record = *calls_top(thread);
	const struct return_hook *probe = hook_of(record.site);
	void *pouch = calls_pop(thread);
	if (probe && !probe->handle)
		events_write(thread, EVENT_EXIT, record.site, record.frame);
	else if (probe && probe->pouch_bytes + sizeof(record) == record.size)
		run_body(probe->handle, hook, pouch, record.site);
}

void hook_stub_return(struct thread *thread, struct hook *hook)
{
	if (!gate_pass(thread))
		return;
	uint64_t frame = (uint64_t)hook->return_slot, return_address = hook_return_address(thread, hook);
	hook->registers.value[RSP] = frame;
	for (bool is_last = false; !is_last && (agent.host || !thread->is_blind) &&
				   calls_find(thread, frame, return_address, ANY_CHAINED_SITE);) {
		is_last = calls_top(thread)->kind == CALL_FIRST;
		if (agent.host)
			agent.host->returned(hook, return_address);
		else
			end_call(thread, hook);
	}
	gate_leave(thread);
}

// dlopen and dlsym find their caller by their return address, which a probed function that jumped there has
// had replaced. They get the real one for as long as they run.
void hook_show_return(struct thread *thread, struct hook *hook)
{
	uint64_t *slot = (uint64_t *)hook->registers.value[RSP], found = *slot;
	*slot = real_return(found);
	if (!thread->view.stack_top)
		return;
	*(uint64_t *)calls_reserve(thread, sizeof(found)) = found;
	calls_push(thread, sizeof(found),
		   (struct call_record){
			   .frame = (uint64_t)slot, .return_address = *slot, .site = SHOWN_RETURN_SITE });
}

void hook_hide_return(struct thread *thread, struct hook *hook)
{
	uint64_t *slot = (uint64_t *)hook->registers.value[RSP];
	if (thread->view.stack_top && calls_find(thread, (uint64_t)slot, *slot, SHOWN_RETURN_SITE))
		*slot = *(uint64_t *)calls_pop(thread);
}
