// The order of the steps is such that the program can go on after any of them, should the controller die:
// the agent takes over signals while every thread is idle, then the jumps are written, then the threads join,
// and last come the traps.
#include "control/inject/injection.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/scoped.h"
#include "control/inject/loaded.h"
#include "control/inject/removal.h"
#include "process/borrowed.h"
#include "process/machine.h"
#include "process/mappings.h"
#include "protocol/thread.h"

static bool map_agent(struct link *link, struct borrowed_thread *thread, int code_fd, struct error *err)
{
	int64_t base =
		borrowed_syscall(thread, "map the agent", SYS_mmap,
				 (uint64_t[6]){ 0, agent_image.total_bytes, PROT_READ | PROT_WRITE,
						MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, UINT64_MAX },
				 err);
	if (base < 0 ||
	    borrowed_syscall(thread, "map the agent", SYS_mmap,
			     (uint64_t[6]){ (uint64_t)base, agent_image.text_bytes, PROT_READ | PROT_EXEC,
					    MAP_PRIVATE | MAP_FIXED, (uint64_t)code_fd },
			     err) < 0)
		return false;
	link->agent = (uint64_t)base;
	return true;
}

// An agent that an earlier run left may have come without them.
static bool add_stubs(const struct link *link, struct error *err)
{
	const uint8_t *stubs = (const uint8_t *)&agent_image + agent_image.stubs;
	size_t size = STUB_LIMIT * (size_t)16;
	uint8_t last = 0;
	memory_read(link->memory, link->agent + agent_image.stubs + size - 1, &last, 1);
	return last || memory_write(link->memory, link->agent + agent_image.stubs, stubs, size) ||
	       fail_os(err, "cannot write to process %d", link->pid);
}

static void make_idle(struct injection *injection)
{
	// A later Stylet knows the base for ours by this, though the agent may never have started.
	uint64_t base = injection->link.agent + agent_image.idle_gs, self = base + GS_THREAD;
	memory_write(injection->link.memory, self + offsetof(struct thread_view, self), &self, sizeof(self));
	vector_each(thread, &injection->stopped->threads) {
		state_set_thread_base(&thread->state, base);
		thread->is_changed = true;
		if (thread != injection->link.tracee)
			tracee_settle(thread);
	}
}

// Every 64-bit process has the same vDSO as this one, if it has any. 0 if not.
static uint64_t vdso_function(const mapping_list *mappings, const char *name)
{
	const struct mapping *theirs = mapping_named(mappings, "[vdso]");
	void *ours = theirs ? dlopen("linux-vdso.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
	if (!ours)
		return 0;
	uint64_t function = (uint64_t)dlsym(ours, name);
	dlclose(ours);
	return function ? theirs->start + (function - getauxval(AT_SYSINFO_EHDR)) : 0;
}

static bool command_start(struct injection *injection, const mapping_list *mappings, int code_fd,
			  int shared_fd, struct error *err)
{
	struct link *link = &injection->link;
	struct process_status process = { 0 };
	if (!injection->is_fresh)
		proc_status(link->tracee->tid, &process);
	injection->knows_tids = !injection->is_fresh && !process.is_in_namespace;
	const struct seccomp_filters *filters = injection->filters;
	if (filters)
		memory_write(link->memory, link->agent + agent_image.filters, filters,
			     (1 + filters->used) * sizeof(uint64_t));
	make_idle(injection);
	struct agent_command start = {
		.kind = COMMAND_START,
		.arguments = { [START_CODE_FD] = (uint64_t)code_fd,
			       [START_SCRIPT_OFFSET] = injection->memory->script_offset,
			       [START_SCRIPT_BYTES] = injection->memory->script_bytes,
			       [START_SHARED_FD] = (uint64_t)shared_fd,
			       [START_PROCESS_NUMBER] = injection->process_number,
			       [START_CAUGHT_SIGNALS] = process.caught_signals,
			       [START_VDSO_CLOCK] = vdso_function(mappings, "__vdso_clock_gettime"),
			       [START_FLAGS] =
				       (cpu_can_write_gs() ? START_CAN_WRITE_GS : 0) |
				       (injection->stopped->threads.count == 1 ? START_SINGLE_THREAD : 0) },
	};
	if (injection->memory->reads_command_line)
		proc_command_line(live_thread(injection->stopped->pid), &start.arguments[START_COMMAND_LINE]);
	int64_t script = link_command(link, &start, "map the script's memory", err);
	injection->script = (uint64_t)script;
	return script >= 0;
}

static bool start_agent(struct injection *injection, const mapping_list *mappings, struct error *err)
{
	struct link *link = &injection->link;
	struct borrowed_thread thread = { .tracee = link->tracee,
					  .pid = link->pid,
					  .memory = link->memory,
					  .resume_code = link->agent ? link->agent + agent_image.resume : 0,
					  .avoids_sockets =
						  injection->filters && injection->filters->forbid_sockets };
	if (!borrowed_begin(&thread, mappings, err)) {
		borrowed_end(&thread);
		return false;
	}
	int code_fd = borrowed_give_file(&thread, injection->memory->code_fd, O_RDONLY, err);
	int shared_fd =
		code_fd < 0 ? -1 : borrowed_give_file(&thread, injection->memory->shared_fd, O_RDWR, err);
	bool ok = shared_fd >= 0 && (link->agent ? !injection->memory->has_stubs || add_stubs(link, err)
						 : map_agent(link, &thread, code_fd, err));
	if (ok) {
		ok = command_start(injection, mappings, code_fd, shared_fd, err);
	} else {
		borrowed_close(&thread, code_fd);
		borrowed_close(&thread, shared_fd);
	}
	borrowed_end(&thread);
	return ok;
}

static bool check_threads(const struct injection *injection, struct error *err)
{
	vector_each(thread, &injection->stopped->threads) {
		uint64_t base = state_thread_base(&thread->state);
		struct thread_view view = { 0 };
		memory_read(injection->link.memory, base + GS_THREAD, &view,
			    offsetof(struct thread_view, program_sp));
		if (!state_is_64_bit(&thread->state))
			return fail(err, "it is a 32-bit program, and Stylet probes only x86-64");
		if (base && (uint64_t)view.self != base + GS_THREAD)
			return fail(err, "it uses the %%gs register itself, which Stylet needs");
		// Only an agent's idle block has no services.
		if (base && view.services)
			return fail(err, "it runs C clients; end those first, with `stylet detach %d`",
				    injection->link.pid);
	}
	return true;
}

// What we map counts against the program's limit, and its own allocations must not fail for that.
static bool check_room(const struct injection *injection, const mapping_list *mappings, struct error *err)
{
	enum { MOST_SHARE = 4, THREAD_BYTES = 384 * 1024 };
	size_t threads = injection->stopped->threads.count;
	if (!machine_check_threads(threads, err))
		return false;
	struct rlimit limit;
	if (prlimit(injection->link.pid, RLIMIT_AS, NULL, &limit) < 0 || limit.rlim_cur == RLIM_INFINITY)
		return true;
	uint64_t used = 0,
		 needed = agent_image.total_bytes + injection->memory->layout.shards + threads * THREAD_BYTES;
	vector_each(mapping, mappings)
		used += mapping->end - mapping->start;
	return used + MOST_SHARE * needed <= limit.rlim_cur ||
	       fail(err,
		    "Stylet's %lu MB of address space are over a quarter of what its RLIMIT_AS leaves; raise "
		    "that "
		    "with `prlimit --as`",
		    needed >> 20);
}

// In a program that is running, the resolvers were called long ago. A loader calls one for each reference, so
// once more does no harm.
static void ask_resolvers(const struct destination *to, struct subject *subject, uint64_t bias,
			  struct error *err)
{
	struct vector_state vectors;
	for (size_t i = 0; i < subject->functions.count; i++) {
		const struct patched_function *resolver = resolver_of(subject, i);
		if (!resolver || !tracee_save_vectors(to->link->tracee, &vectors))
			continue;
		struct agent_command call = { .kind = COMMAND_CALL,
					      .arguments = { bias + resolver->function->address } };
		int64_t address = link_command(to->link, &call, "resolve an IFUNC", err);
		tracee_restore_vectors(to->link->tracee, &vectors);
		struct choice choice = { subject->number, bias, (uint64_t)address, resolver, false, 0 };
		if (address < 0 || !note_choice(to, &choice, err))
			notice(to->subjects->sink,
			       "warning: the IFUNC %s is probed only if its resolver runs again, as it will "
			       "in a library that is still being loaded: %s",
			       resolver->resolves.items[0].name, err->message);
	}
}

static bool place_modules(struct injection *injection, const struct loaded_modules *loaded,
			  struct arrival *arrival, struct error *err)
{
	struct destination to = { .link = &injection->link,
				  .subjects = injection->subjects,
				  .memory = injection->memory,
				  .program = loaded->program,
				  .former = injection->former,
				  .script = injection->script,
				  .stopped = injection->is_fresh ? NULL : injection->stopped,
				  .must_compare = !injection->is_fresh,
				  .arrival = arrival };
	vector_each(module, &loaded->all) {
		struct subject *subject =
			subject_for(injection->subjects, module->file, module->role, loaded->program);
		if (!injection->is_fresh)
			ask_resolvers(&to, subject, module->bias, err);
		if (!place_subject(&to, subject, module->bias, err))
			return false;
	}
	if (injection->subjects->frame_names)
		place_vdso_notes(&to);
	return true;
}

static bool send_threads(struct injection *injection, const struct arrival *arrival, struct error *err)
{
	struct link *link = &injection->link;
	struct stopped_process *stopped = injection->stopped;
	// The end of a handler sets the mask and the alternate stack, which the agent must see.
	vector_each(frame, &arrival->frames)
		link_take_frame(link, frame);
	struct agent_command prepare = { .kind = COMMAND_PREPARE,
					 .arguments = { stopped->threads.count },
					 .will_be_stopped = stopped->threads.count > 1 };
	if (link_command(link, &prepare, "make room for its threads' probes", err) < 0)
		return false;
	for (size_t i = 0; i < stopped->threads.count; i++) {
		struct tracee *thread = &stopped->threads.items[i];
		if (!link_send_thread(link, thread, (int64_t)i, injection->knows_tids ? thread->tid : 0, err))
			return false;
	}
	return true;
}

static bool probe(struct injection *injection, const struct loaded_modules *loaded,
		  const mapping_list *mappings, struct error *err)
{
	struct link *link = &injection->link;
	struct arrival arrival = { 0 };
	if (!injection->is_fresh)
		vector_each(thread, &injection->stopped->threads)
			signal_frames_find(&arrival.frames, link->memory, mappings, state_sp(&thread->state));
	bool ok = place_modules(injection, loaded, &arrival, err) && send_threads(injection, &arrival, err);
	ok &= link_await_threads(link, injection->stopped, err);
	struct code_access code = link_code(link);
	vector_each(arena, &arrival.arenas) {
		ok = ok && edits_apply(arena, &code, STAGE_TRAPS, err);
		arena_free(arena);
	}
	vector_free(&arrival.arenas);
	vector_free(&arrival.frames);
	return ok;
}

// Handlers may fault or wait, so the threads run them by themselves, once they are let go.
static void send_to_begin(struct injection *injection)
{
	const struct script *script = injection->subjects->selection->script;
	const struct link *link = &injection->link;
	struct error ignored;
	if (!script_has_points(script, POINT_PROCESS_BEGIN) && !script_has_points(script, POINT_WATCH) &&
	    !script_has_points(script, POINT_THREAD_BEGIN) &&
	    !(injection->former && injection->former->file && script_has_points(script, POINT_PROCESS_END)))
		return;
	vector_each(thread, &injection->stopped->threads)
		if (tracee_borrow(thread, link->memory, link->agent + agent_image.resume, &ignored))
			tracee_send_off(thread, link->agent + agent_image.begin_entry);
}

// Another Stylet may have come since the checks were made.
static bool check_agent(struct injection *injection, const mapping_list *mappings, struct error *err)
{
	struct link *link = &injection->link;
	int64_t agent = find_agent(link->memory, mappings, err);
	link->agent = (uint64_t)agent;
	if (agent <= 0)
		return agent == 0;
	scoped_memory struct agent_status *status = allocate(1, sizeof(*status));
	return (link_status(link, status) && !status->script) ||
	       fail(err, "it is already probed by another Stylet; `stylet ps` names that");
}

bool inject(struct injection *injection, struct error *err)
{
	struct link *link = &injection->link;
	struct stopped_process *stopped = injection->stopped;
	scoped_mappings mappings = { 0 };
	struct loaded_modules loaded = { 0 };
	if (!proc_mappings(stopped->threads.items[0].tid, &mappings, err) ||
	    !check_agent(injection, &mappings, err) ||
	    (!injection->is_fresh && !await_outside_agent(link, stopped, err)))
		return false;
	link->tracee = &stopped->threads.items[0];
	struct catalog *catalog = &injection->subjects->selection->catalog;
	bool started = check_threads(injection, err) && check_room(injection, &mappings, err) &&
		       loaded_find(&loaded, catalog, link->tracee->tid, link->memory, &mappings, err) &&
		       start_agent(injection, &mappings, err);
	bool ok = started && probe(injection, &loaded, &mappings, err);
	injection->program = loaded.program;
	vector_free(&loaded.all);
	if (ok)
		send_to_begin(injection);
	struct error ignored;
	if (started && !ok)
		remove_from_stopped(link, stopped, &ignored);
	link->tracee = NULL;
	return ok;
}
