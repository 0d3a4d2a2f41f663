#include "control/inject/removal.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/scoped.h"
#include "process/borrowed.h"
#include "process/mappings.h"
#include "protocol/thread.h"

enum { MOST_NUDGES = 300 };
#define MOST_ARENA_BYTES (UINT64_C(1) << 30)

struct journal {
	struct link link;
	struct agent_status *status;
	VECTOR(struct arena) arenas; // one for each of the status's entries
	mapping_list mappings;       // read when needed
};

static void journal_free(struct journal *journal)
{
	vector_each(arena, &journal->arenas)
		arena_free(arena);
	vector_free(&journal->arenas);
	mappings_free(&journal->mappings);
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

static bool is_in_our_code(const struct journal *journal, uint64_t pc)
{
	return is_in_agent(&journal->link, pc) ||
	       pc - journal->status->script < journal->status->script_bytes;
}

static enum whereabouts move_out(const struct journal *journal, struct machine_state *state)
{
	if (is_in_our_code(journal, state_pc(state)))
		return ARENA_BUSY;
	enum whereabouts where = ARENA_ELSEWHERE;
	for (size_t i = journal->arenas.count; i-- && where == ARENA_ELSEWHERE;)
		where = arena_move_out(&journal->arenas.items[i], journal->status->arenas[i].size, state);
	return where;
}

static bool has_joined(const struct link *link, const struct tracee *thread)
{
	uint64_t base = state_thread_base(&thread->state);
	return base && base != link->agent + agent_image.idle_gs;
}

static bool is_in_an_arena(const struct journal *journal, uint64_t pc)
{
	for (uint32_t i = 0; i < journal->status->arena_count; i++)
		if (pc - journal->status->arenas[i].start < journal->status->arenas[i].size)
			return true;
	return false;
}

// An idle thread's signals do not wait for it to come out of our code, and may not pass through the agent.
static bool will_return_to_our_code(struct journal *journal, const struct tracee *thread)
{
	const struct link *link = &journal->link;
	signal_frame_list frames = { 0 };
	struct error ignored;
	if (journal->mappings.count == 0)
		proc_mappings(thread->tid, &journal->mappings, &ignored);
	signal_frames_find(&frames, link->memory, &journal->mappings, state_sp(&thread->state));
	bool will = false;
	vector_each(frame, &frames) {
		// A frame that our restorer is done with has a return address in that place.
		bool is_ours = frame->restorer == link->agent + agent_image.restorer;
		if (is_ours || !is_in_agent(link, frame->restorer))
			will |= is_in_our_code(journal, frame->pc) ||
				(!is_ours && is_in_an_arena(journal, frame->pc));
	}
	vector_free(&frames);
	return will;
}

// The agent calls the vDSO, where the address does not show whose work a thread is doing.
static bool is_on_our_stack(const struct link *link, const struct tracee *thread)
{
	uint64_t block = state_thread_base(&thread->state) + GS_THREAD, top = 0,
		 sp = state_sp(&thread->state);
	memory_read(link->memory, block + offsetof(struct thread_view, stack_top), &top, sizeof(top));
	return sp > block && sp < top;
}

static bool is_busy(void *user, struct tracee *thread)
{
	struct journal *journal = user;
	struct machine_state state = thread->state;
	bool is_inside = move_out(journal, &state) == ARENA_BUSY ||
			 (journal->status->has_watched_pages && state_is_stepping(&state));
	if (!has_joined(&journal->link, thread))
		return is_inside || will_return_to_our_code(journal, thread);
	is_inside = is_inside || is_on_our_stack(&journal->link, thread);
	// With no controller to close its gate, a thread may be in one handler after another.
	if (is_inside)
		memory_write(journal->link.memory,
			     state_thread_base(&state) + GS_SHARD + offsetof(struct shard, gate),
			     &(uint8_t){ GATE_CLOSED }, 1);
	return is_inside;
}

static bool fail_as_stuck(struct error *err)
{
	fail(err, "a thread does not come out of Stylet's code");
	err->number = EAGAIN;
	return false;
}

static bool await_quiet(struct journal *journal, struct stopped_process *stopped, struct error *err)
{
	int64_t deadline = monotonic_ns() + 2 * NS_PER_SECOND;
	for (int round = 0; round < MOST_NUDGES && monotonic_ns() < deadline; round++) {
		size_t count;
		mappings_free(&journal->mappings);
		if (!journal_refresh(journal, err) || !process_nudge(stopped, is_busy, journal, &count, err))
			return false;
		if (count == 0)
			return true;
	}
	return fail_as_stuck(err);
}

static bool is_on_its_way_out(void *user, struct tracee *thread)
{
	const struct link *link = user;
	return is_in_agent(link, state_pc(&thread->state)) || is_in_resume_code(link->memory, &thread->state);
}

bool await_outside_agent(const struct link *link, struct stopped_process *stopped, struct error *err)
{
	struct link own = *link;
	for (int round = 0; round < MOST_NUDGES; round++) {
		size_t count;
		if (!process_nudge(stopped, is_on_its_way_out, &own, &count, err))
			return false;
		if (count == 0)
			return true;
	}
	return fail_as_stuck(err);
}

static bool undo(struct journal *journal, enum edit_stage stage, struct error *err)
{
	struct code_access code = link_code(&journal->link);
	for (size_t i = journal->arenas.count; i--;)
		if (!edits_undo(&journal->arenas.items[i], &code, stage, err))
			return false;
	return true;
}

static bool leave(const struct link *link, struct stopped_process *stopped, struct error *err)
{
	bool ok = true;
	vector_each(thread, &stopped->threads)
		ok = ok && (!has_joined(link, thread) || link_send_thread(link, thread, JOIN_NONE, 0, err));
	return link_await_threads(link, stopped, err) && ok;
}

// A thread leaves the trampolines only once the original bytes are back, since it may be bound for the middle
// of what a jump covers.
static bool take_out(struct journal *journal, struct stopped_process *stopped, struct error *err)
{
	struct link *link = &journal->link;
	if (!undo(journal, STAGE_TRAPS, err) || !leave(link, stopped, err) ||
	    !undo(journal, STAGE_JUMPS, err) || !undo(journal, STAGE_KEYSTONE, err) ||
	    !undo(journal, STAGE_SERVING, err))
		return false;
	vector_each(thread, &stopped->threads) {
		thread->is_changed |= move_out(journal, &thread->state) == ARENA_LEFT;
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
	struct hook saved;
	vector_each(thread, &stopped->threads) {
		if (thread->tid != hook->tid ||
		    !memory_read(link->memory, hook->registers, &saved, sizeof(saved)))
			continue;
		saved.registers.value[RCX] = VERDICT_RESTART;
		state_load(&thread->state, saved.registers.value, flags_of_hook(&saved),
			   hook->return_address);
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

// A controller's own descriptors for these files block.
static bool is_handed_over(pid_t tid, int fd)
{
	scoped_memory char *name = text_format("fd/%d", fd);
	scoped_memory char *path = proc_link(tid, name);
	return path &&
	       (strcmp(path, "/memfd:" CODE_FILE_NAME) == 0 ||
		strcmp(path, "/memfd:" SHARED_FILE_NAME) == 0) &&
	       (proc_descriptor_flags(tid, fd) & O_NONBLOCK);
}

static void find_handed_over(pid_t tid, pid_list *found)
{
	pid_list all = { 0 };
	proc_descriptors(tid, &all);
	vector_each(fd, &all)
		if (is_handed_over(tid, *fd))
			vector_push(found, *fd);
	vector_free(&all);
}

bool has_leftovers(const struct link *link)
{
	pid_list descriptors = { 0 };
	scoped_mappings mappings = { 0 };
	struct error ignored;
	pid_t tid = live_thread(link->pid);
	find_handed_over(tid, &descriptors);
	bool has_any = descriptors.count ||
		       (proc_mappings(tid, &mappings, &ignored) && has_resume_code(link->memory, &mappings));
	vector_free(&descriptors);
	return has_any;
}

bool remove_leftovers(const struct link *link, struct error *err)
{
	scoped_stop stopped = { .pid = link->pid };
	scoped_mappings mappings = { 0 };
	if (!process_stop(&stopped, err) || !await_outside_agent(link, &stopped, err) ||
	    !proc_mappings(stopped.threads.items[0].tid, &mappings, err))
		return false;
	struct borrowed_thread thread = { .tracee = &stopped.threads.items[0],
					  .pid = link->pid,
					  .memory = link->memory };
	pid_list descriptors = { 0 };
	bool ok = borrowed_begin(&thread, &mappings, err);
	if (ok)
		find_handed_over(thread.tracee->tid, &descriptors);
	vector_each(fd, &descriptors)
		borrowed_close(&thread, *fd);
	vector_free(&descriptors);
	borrowed_end(&thread);
	return ok;
}
