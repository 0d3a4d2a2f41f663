#include "control/inject/removal.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"

enum { MOST_NUDGES = 300 };
#define MOST_ARENA_BYTES (UINT64_C(1) << 30)

struct journal {
	struct link link;
	struct agent_status *status;
	VECTOR(struct arena) arenas; // one for each of the status's entries
};

static void journal_free(struct journal *journal)
{
	vector_each(arena, &journal->arenas)
		arena_free(arena);
	vector_free(&journal->arenas);
	free(journal->status);
	journal->status = NULL;
}

// Threads that were let run may have unloaded a library.
static bool journal_refresh(struct journal *journal, struct error *err)
{
	const struct link *link = &journal->link;
	scoped_memory struct agent_status *status = allocate(1, sizeof(*status));
	if (!link_status(link, status) || status->arena_count > ARENA_LIMIT ||
	    !memory_read(link->memory,
			 link->agent + agent_image.status + offsetof(struct agent_status, arenas),
			 status->arenas, status->arena_count * sizeof(*status->arenas)))
		return fail(err, "cannot read the agent's record of what was changed");
	if (journal->status &&
	    memcmp(journal->status, status,
		   (size_t)((char *)&status->arenas[status->arena_count] - (char *)status)) == 0)
		return true;
	journal_free(journal);
	journal->status = status;
	status = NULL;
	uint64_t room = MOST_ARENA_BYTES;
	for (uint32_t i = 0; i < journal->status->arena_count; i++) {
		const struct arena_entry *entry = &journal->status->arenas[i];
		struct arena *arena = vector_push(&journal->arenas, (struct arena){ 0 });
		if (entry->size > room)
			return fail(err, "the agent's record of what was changed is damaged");
		room -= entry->size;
		if (entry->size && !arena_read(arena, link->memory, entry->start, entry->size, err))
			return false;
	}
	return true;
}

static enum whereabouts move_out(const struct journal *journal, struct machine_state *state)
{
	uint64_t pc = state_pc(state);
	if (pc - journal->link.agent < agent_image.text_bytes ||
	    pc - journal->status->script < journal->status->script_bytes)
		return ARENA_BUSY;
	enum whereabouts where = ARENA_ELSEWHERE;
	for (size_t i = journal->arenas.count; i-- && where == ARENA_ELSEWHERE;)
		where = arena_move_out(&journal->arenas.items[i], journal->status->arenas[i].size, state);
	return where;
}

static bool is_busy(void *user, struct tracee *thread)
{
	struct machine_state state = thread->state;
	return move_out(user, &state) == ARENA_BUSY;
}

static bool await_quiet(struct journal *journal, struct stopped_process *stopped, struct error *err)
{
	for (int round = 0; round < MOST_NUDGES; round++) {
		size_t count;
		if (!journal_refresh(journal, err) || !process_nudge(stopped, is_busy, journal, &count, err))
			return false;
		if (count == 0)
			return true;
	}
	fail(err, "a thread does not come out of Stylet's code");
	err->number = EAGAIN;
	return false;
}

// A thread leaves the trampolines only once the original bytes are back, since it may be bound for the middle
// of what a jump covers.
static bool take_out(struct journal *journal, struct stopped_process *stopped, struct error *err)
{
	struct link *link = &journal->link;
	vector_each(thread, &stopped->threads) {
		uint64_t base = state_thread_base(&thread->state);
		struct agent_command leave = { .kind = COMMAND_LEAVE,
					       .arguments = { tracee_mask_address(thread) } };
		link->tracee = thread;
		if (base && base != link->agent + agent_image.idle_gs &&
		    link_command(link, &leave, "stop a thread's probes", err) < 0)
			return false;
		tracee_settle(thread);
	}
	struct code_access code = link_code(link);
	for (size_t i = journal->arenas.count; i--;)
		if (!edits_undo(&journal->arenas.items[i], &code, err))
			return false;
	vector_each(thread, &stopped->threads) {
		thread->is_changed = move_out(journal, &thread->state) == ARENA_LEFT;
		tracee_settle(thread);
	}
	link->tracee = &stopped->threads.items[0];
	return link_command(link, &(struct agent_command){ .kind = COMMAND_STOP }, "release Stylet's memory",
			    err) >= 0;
}

bool remove_from_stopped(const struct link *link, struct stopped_process *stopped, struct error *err)
{
	struct journal journal = { .link = {
					   .pid = link->pid, .memory = link->memory, .agent = link->agent } };
	bool ok = await_quiet(&journal, stopped, err) &&
		  (!journal.status->script || take_out(&journal, stopped, err));
	journal_free(&journal);
	return ok;
}

static void abandon(const struct link *link, struct stopped_process *stopped,
		    const struct abandoned_hook *hook)
{
	uint64_t values[16];
	vector_each(thread, &stopped->threads) {
		if (thread->tid != hook->tid ||
		    !memory_read(link->memory, hook->registers, values, sizeof(values)))
			continue;
		values[1] = VERDICT_RESTART;
		state_load(&thread->state, values, hook->return_address);
		thread->is_changed = true;
	}
}

bool remove_probes(const struct link *link, const struct abandoned_hook *abandoned, struct error *err)
{
	scoped_memory struct agent_status *status = allocate(1, sizeof(*status));
	if (link->memory < 0)
		return fail(err, "it does not allow ptrace");
	// A process that has ended, or runs another program, has nothing left.
	if (!link_status(link, status) || !status->script)
		return true;
	if (status->is_confined)
		return fail(err, "its seccomp filter forbids the system calls that this takes");
	scoped_stop stopped = { .pid = link->pid };
	bool is_stopped = process_stop(&stopped, err);
	if (is_stopped && abandoned)
		abandon(link, &stopped, abandoned);
	return (is_stopped && remove_from_stopped(link, &stopped, err)) || !link_status(link, status);
}
