#include "agent/syscalls/modules.h"

#include <linux/futex.h>

#include "agent/core/arenas.h"
#include "agent/core/hooks.h"
#include "agent/core/system.h"
#include "agent/syscalls/life.h"
#include "agent/watch/watch.h"

static struct loader_facts loader;

// By arena.
static struct semaphore_state {
	bool are_raised;
	const struct thread *loading; // or NULL, if any thread may be the one
} states[ARENA_LIMIT];

// A command must not fault, so the kernel tries: it ors 0 into the word, and wakes nobody who waits for that.
static bool is_writable(uint64_t address)
{
	uint32_t unwatched = 0;
	return SYS(futex, (uint64_t)&unwatched, FUTEX_WAKE_OP_PRIVATE, 0, 0, address & -sizeof(uint32_t),
		   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0x7a5)) >= 0;
}

// Changes all of a module's semaphores, or none.
static bool add_to_semaphores(const struct module_notes *notes, int change)
{
	for (uint32_t i = 0; i < notes->semaphore_count; i++) {
		bool is_new_page =
			i == 0 || notes->semaphores[i] / PAGE_BYTES != notes->semaphores[i - 1] / PAGE_BYTES;
		if (is_new_page && !is_writable(notes->semaphores[i]))
			return false;
	}
	for (uint32_t i = 0; i < notes->semaphore_count; i++) {
		uint16_t *semaphore = (uint16_t *)notes->semaphores[i];
		if (change > 0 || *semaphore)
			__atomic_fetch_add(semaphore, change, __ATOMIC_RELAXED);
	}
	return true;
}

static void learn_loader(const struct loader_facts *facts)
{
	if (!loader.musl_debug)
		loader.musl_debug = facts->musl_debug;
	if (!loader.glibc_global)
		loader.glibc_global = facts->glibc_global;
	if (!loader.glibc_slots) {
		loader.glibc_offset = facts->glibc_offset;
		loader.glibc_slots = facts->glibc_slots;
	}
}

void modules_adopt(uint32_t arena, bool is_loading)
{
	const struct module_notes *notes = notes_of(&agent_status.arenas[arena]);
	if (!notes)
		return;
	learn_loader(&notes->loader);
	if (notes->life_probe_count)
		life_watch(notes);
	states[arena] = (struct semaphore_state){ .are_raised = !is_loading && add_to_semaphores(notes, 1),
						  .loading = is_loading ? this_thread() : NULL };
	if (notes->semaphore_count && !states[arena].are_raised)
		syscall_filter[__NR_close] = 1;
}

void modules_before_close(struct thread *thread)
{
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		struct semaphore_state *state = &states[i];
		if (state->are_raised || (state->loading && state->loading != thread))
			continue;
		const struct module_notes *notes = notes_of(&agent_status.arenas[i]);
		if (notes && !__atomic_exchange_n(&state->are_raised, true, __ATOMIC_ACQ_REL))
			state->are_raised = add_to_semaphores(notes, 1);
	}
	watch_modules_changed(thread, false);
}

void modules_forget(void)
{
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		const struct module_notes *notes = notes_of(&agent_status.arenas[i]);
		if (notes && states[i].are_raised)
			add_to_semaphores(notes, -1);
		states[i] = (struct semaphore_state){ 0 };
	}
	loader = (struct loader_facts){ 0 };
	life_watch(NULL);
}

static uint64_t program_pc(const struct thread *thread)
{
	struct hook hook = { .return_slot = (uint64_t *)thread->view.program_sp };
	uint64_t unused = 0;
	uint64_t pc =
		thread->interruption.cause ?: arenas_original(hook_return_address(thread, &hook), &unused);
	// As at a condition's first check, which is at no place in the program.
	return lies_in(pc, image_start, text_end) ? 0 : pc;
}

// Of a file that is loaded more than once, only the copy that was hit is certain to be meant.
static const struct arena_entry *arena_of_module(const struct thread *thread, uint32_t module)
{
	const struct arena_entry *found = NULL;
	uint32_t copies = 0;
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		const struct arena_entry *arena = &agent_status.arenas[i];
		if (!arena->size || arena->script_module != module + 1)
			continue;
		found = arena;
		copies++;
	}
	if (copies < 2)
		return found;
	uint64_t pc = program_pc(thread);
	for (uint32_t i = 0; i < agent_status.arena_count; i++) {
		const struct arena_entry *arena = &agent_status.arenas[i];
		if (arena->size && arena->script_module == module + 1 && pc >= arena->module_start &&
		    pc < arena->module_end)
			return arena;
	}
	return NULL;
}

uint64_t modules_find_address(struct thread *thread, enum sought_address sought, uint32_t module)
{
	if (sought == SOUGHT_PC)
		return program_pc(thread);
	const struct arena_entry *arena = arena_of_module(thread, module);
	if (!arena)
		return NO_ADDRESS;
	if (sought == SOUGHT_BIAS)
		return arena->bias;
	// Another thread may be unloading the module, and its arena with it.
	struct module_notes notes;
	return safe_copy(&notes, (const void *)(arena->start + arena->notes), sizeof(notes))
		       ? tls_find(&loader, &notes, arena->bias)
		       : NO_ADDRESS;
}
