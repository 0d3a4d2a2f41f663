#include "control/inject/placement.h"

#include <elf.h>
#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "control/inject/arena_code.h"
#include "control/inject/notes.h"
#include "process/mappings.h"

// A tag says which subject an arena is for, and which of its versions the process got.
enum { TAG_VERSION_SHIFT = 18, MOST_TAGGED_VERSION = (1 << 14) - 1 };

static uint32_t tag_of(const struct subject *subject)
{
	uint32_t version = subject->version < MOST_TAGGED_VERSION ? subject->version : MOST_TAGGED_VERSION;
	return subject->number | version << TAG_VERSION_SHIFT;
}

struct subject *subject_of_tag(const struct subjects *subjects, uint64_t tag)
{
	uint64_t number = tag % (1 << TAG_VERSION_SHIFT);
	return number < subjects->all.count ? subjects->all.items[number] : NULL;
}

const struct patched_function *resolver_of(const struct subject *subject, uint64_t number)
{
	return number < subject->functions.count && subject->functions.items[number]->resolves.count
		       ? subject->functions.items[number]
		       : NULL;
}

// Takes the arena if its traps have to wait.
static bool edit_code(const struct destination *to, struct arena *arena, struct error *err)
{
	struct code_access code = link_code(to->link);
	for (size_t i = 0; to->arrival && i < to->arrival->frames.count; i++)
		if (arena_covers(arena, to->arrival->frames.items[i].pc))
			link_take_frame(to->link, &to->arrival->frames.items[i]);
	for (enum edit_stage stage = 0; to->stopped && stage < STAGE_TRAPS; stage++)
		if (!edits_apply(arena, &code, stage, err))
			return false;
	if (!to->stopped && !edits_apply(arena, &code, STAGE_ALL_BUT_TRAPS, err))
		return false;
	if (!to->arrival)
		return edits_apply(arena, &code, STAGE_TRAPS, err);
	vector_push(&to->arrival->arenas, *arena);
	*arena = (struct arena){ 0 };
	return true;
}

static bool install(const struct destination *to, const struct arena_entry *entry,
		    const struct trampolines *out, struct arena *arena, struct error *err)
{
	struct code_access code = link_code(to->link);
	if (out->out_of_reach)
		return fail(err, "there is no free memory near enough to its code");
	if (!code.write(code.user, entry->start, out->code.bytes.items, out->code.bytes.count))
		return fail(err, "cannot write to process %d", to->link->pid);
	if (link_command(to->link, &(struct agent_command){ .kind = COMMAND_ADOPT, .arena = *entry },
			 "take in a module's trampolines", err) < 0)
		return err->number == ENOSPC
			       ? fail(err, "a process can have at most %d probed modules; name fewer",
				      ARENA_LIMIT)
			       : false;
	for (size_t i = 0; to->stopped && i < to->stopped->threads.count; i++) {
		struct tracee *thread = &to->stopped->threads.items[i];
		thread->is_changed |= arena_move_in(arena, &thread->state);
		if (thread->is_changed)
			tracee_settle(thread);
	}
	return edit_code(to, arena, err);
}

// A module's first arena has its notes.
static bool place(const struct destination *to, const struct subject *subject, const function_list *functions,
		  uint64_t bias, bool is_first, struct error *err)
{
	const struct module_facts *facts = module_facts(subject->file->module);
	struct arena_entry entry = { .module_start = bias + facts->start,
				     .module_end = bias + facts->end,
				     .bias = bias,
				     .module = tag_of(subject),
				     .is_go = facts->is_go };
	// Once to learn the size, and once more when the address is known.
	struct trampolines out;
	struct arena arena = arena_code_build(&out, to, subject, functions, entry.module_start, bias);
	if (is_first) {
		entry.notes = notes_emit(&out.code, to, subject, functions, bias);
		entry.script_module = script_module_number(to->subjects->selection->script, subject->file);
	}
	entry.size = ROUND_UP(out.code.bytes.count, PAGE_BYTES);
	bool is_empty = arena.edits.count == 0 && !entry.notes;
	arena_free(&arena);
	trampolines_free(&out);
	if (is_empty)
		return true;
	int64_t start =
		link_command(to->link, &(struct agent_command){ .kind = COMMAND_MAP_ARENA, .arena = entry },
			     "map memory near its code", err);
	if (start < 0)
		return false;
	entry.start = (uint64_t)start;
	arena = arena_code_build(&out, to, subject, functions, entry.start, bias);
	if (entry.notes)
		notes_emit(&out.code, to, subject, functions, bias);
	bool ok = install(to, &entry, &out, &arena, err);
	arena_free(&arena);
	trampolines_free(&out);
	return ok;
}

static bool is_as_in_file(const struct destination *to, const struct subject *subject,
			  const struct function *function, uint64_t bias)
{
	uint64_t size;
	const uint8_t *expected = module_bytes(subject->file->module, function->address, &size);
	scoped_memory uint8_t *found = allocate(function->size, 1);
	struct code_access code = link_code(to->link);
	return expected && size >= function->size &&
	       code.read(code.user, bias + function->address, found, function->size) &&
	       memcmp(found, expected, function->size) == 0;
}

static bool spare_unwinder(const struct destination *to, const struct subject *subject, struct error *err)
{
	return !is_hostile_unwinder(subject->file->module) ||
	       link_command(to->link, &(struct agent_command){ .kind = COMMAND_KEEP_RETURNS },
			    "spare its unwinder", err) >= 0;
}

bool place_subject(const struct destination *to, struct subject *subject, uint64_t bias, struct error *err)
{
	function_list functions = { 0 };
	struct module *module = subject->file->module;
	bool ok = spare_unwinder(to, subject, err);
	vector_each(item, &subject->functions) {
		const struct patched_function *patched = *item;
		if (!to->must_compare || is_as_in_file(to, subject, patched->function, bias))
			vector_push(&functions, patched);
		else if (patched->syscall_count)
			ok = fail(err,
				  "its code at %#lx differs from the file's; is a debugger or another tool "
				  "at work there?",
				  bias + patched->function->address);
		else
			notice(to->subjects->sink,
			       "warning: skipped %s in %s: its code in process %d differs from the file's",
			       module_function_name(module, patched->function), module_path(module),
			       to->link->pid);
	}
	ok = ok && place(to, subject, &functions, bias, true, err);
	vector_free(&functions);
	return ok || fail_within(err, "cannot patch %s", module_path(module));
}

// Such as the vDSO, where glibc's resolvers find gettimeofday.
static struct subject *subject_holding(const struct destination *to, uint64_t address, uint64_t *bias_ret,
				       struct error *err)
{
	scoped_mappings mappings = { 0 };
	pid_t tid = live_thread(to->link->pid);
	if (!proc_mappings(tid, &mappings, err))
		return NULL;
	const struct mapping *mapping = mapping_at(&mappings, address);
	fail(err, "it is not in a module");
	struct module_file *file = mapping && mapping->is_executable && !mapping->is_shared
					   ? catalog_open_mapped(&to->subjects->selection->catalog, tid,
								 to->link->memory, &mappings, mapping, err)
					   : NULL;
	if (!file || !mapping_bias(file, mapping, bias_ret))
		return NULL;
	return subject_for(to->subjects, file, ROLE_LIBRARY, to->program);
}

void place_vdso_notes(const struct destination *to)
{
	struct error ignored;
	uint64_t bias, address = proc_auxiliary(live_thread(to->link->pid), AT_SYSINFO_EHDR);
	const struct subject *subject = address ? subject_holding(to, address, &bias, &ignored) : NULL;
	if (subject)
		place(to, subject, &(function_list){ 0 }, bias, true, &ignored);
}

static bool is_at_home(const struct subject *home, const struct choice *choice)
{
	const struct module_facts *facts = module_facts(home->file->module);
	return choice->address - choice->bias - facts->start < facts->end - facts->start;
}

bool note_choice(const struct destination *to, const struct choice *choice, struct error *err)
{
	struct subject *home = subject_of_tag(to->subjects, choice->tag);
	if (!is_at_home(home, choice))
		return place_choice(to, choice, err);
	subject_add_choice(to->subjects, home, choice->address - choice->bias, choice->resolver, true);
	return true;
}

bool place_choice(const struct destination *to, const struct choice *choice, struct error *err)
{
	struct subject *home = subject_of_tag(to->subjects, choice->tag), *subject = home;
	uint64_t bias = choice->bias;
	if (!is_at_home(home, choice) && !(subject = subject_holding(to, choice->address, &bias, err)))
		return false;
	struct patched_function *patched = subject_add_choice(to->subjects, subject, choice->address - bias,
							      choice->resolver, !choice->has_other_threads);
	if (!patched || (subject == home && patched->version <= choice->tag >> TAG_VERSION_SHIFT))
		return true;

	if (choice->has_other_threads && patched->stale.count)
		return fail(err, "it is patched already, and other threads are running");
	scoped_stop stopped = { .pid = to->link->pid };
	struct destination now = *to;
	if (choice->has_other_threads && !to->stopped) {
		if (!process_stop(&stopped, err))
			return false;
		now.stopped = &stopped;
		// The asking thread has commands to run.
		process_release_one(&stopped, choice->asker);
	}
	struct code_access code = link_code(to->link);
	for (size_t i = 0; i < patched->stale.count; i++) {
		const struct stale_edit *stale = &patched->stale.items[i];
		if (!code.write(code.user, bias + stale->address, stale->original, stale->size))
			return fail(err, "cannot write to process %d", to->link->pid);
	}
	const struct patched_function *only = patched;
	return place(&now, subject, &(function_list){ &only, 1, 1 }, bias, false, err);
}
