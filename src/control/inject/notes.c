#include "control/inject/notes.h"

#include <string.h>

#include "base/sorted.h"
#include "script/host/frame_names.h"
#include "symbols/loader_data.h"

typedef VECTOR(struct life_probe) life_probe_list;

uint32_t script_module_number(const struct script *script, const struct module_file *file)
{
	for (uint32_t i = 0; i < script->program.modules.count; i++)
		if (script->program.modules.items[i] == file->module)
			return i + 1;
	return 0;
}

// glibc describes its private fields to debuggers: each by its size, a count, and its offset.
static uint32_t described_offset(const struct module *module, const char *name)
{
	uint32_t description[3];
	uint64_t size, address = module_exported_object(module, name);
	const uint8_t *bytes = address ? module_bytes(module, address, &size) : NULL;
	if (!bytes || size < sizeof(description))
		return 0;
	memcpy(description, bytes, sizeof(description));
	return description[2];
}

static struct loader_facts learn_loader(const struct subject *subject, uint64_t bias)
{
	const struct module *module = subject->file->module;
	const char *soname = module_facts(module)->soname;
	struct loader_facts facts = { 0 };
	if (subject->role != ROLE_LIBRARY) {
		uint64_t debug = module_exported_object(module, "_dl_debug_addr");
		uint64_t global = module_exported_object(module, "_rtld_global");
		facts.musl_debug = debug && !global ? bias + debug : 0;
		facts.glibc_global = global ? bias + global : 0;
	} else if (soname && strcmp(soname, "libc.so.6") == 0) {
		facts.glibc_slots =
			described_offset(module, "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list");
		facts.glibc_offset = described_offset(module, "_thread_db_link_map_l_tls_offset");
	}
	return facts;
}

static void describe_tls(struct module_notes *notes, const struct module *module, bool is_program)
{
	struct tls_segment tls = module_tls_segment(module);
	if (!tls.size)
		return;
	notes->dynamic = tls.dynamic;
	// The linker has fixed the program's place: as near the thread pointer as its alignment allows.
	if (is_program)
		notes->static_tls = tls.size + (-(tls.address + tls.size) & (tls.alignment - 1));
}

static void find_semaphores(const struct script *script, const struct subject *subject,
			    const function_list *functions, uint64_t bias, address_list *semaphores)
{
	const struct module_facts *facts = module_facts(subject->file->module);
	vector_each(patched, functions) {
		vector_each(at, &(*patched)->instructions) {
			uint64_t address = script->points.items[at->use.point].site.semaphore;
			if (address && address % sizeof(uint16_t) == 0 && address >= facts->start &&
			    address < facts->end)
				vector_push(semaphores, bias + address);
		}
	}
	if (semaphores->count)
		sort_by_key(semaphores->items, semaphores->count, sizeof(uint64_t));
	size_t kept = 0;
	vector_each(address, semaphores)
		if (!kept || *address != semaphores->items[kept - 1])
			semaphores->items[kept++] = *address;
	semaphores->count = kept;
}

static enum life_event event_of(enum point_kind kind)
{
	if (kind == POINT_PROCESS_BEGIN || kind == POINT_PROCESS_END)
		return kind == POINT_PROCESS_BEGIN ? LIFE_PROCESS_BEGIN : LIFE_PROCESS_END;
	return kind == POINT_THREAD_BEGIN ? LIFE_THREAD_BEGIN : LIFE_THREAD_END;
}

static bool is_for_program(const struct probe_point *point, const struct module_file *program)
{
	return program && (!point->module || name_fits(point->module, program));
}

static void find_life_probes(const struct destination *to, life_probe_list *probes)
{
	const struct selection *selection = to->subjects->selection;
	for (uint32_t i = 0; i < selection->script->points.count; i++) {
		const struct probe_point *point = &selection->script->points.items[i];
		struct life_probe probe = { .event = event_of(point->kind) };
		if (!is_life_point(point) || selection->progress[i].is_off ||
		    !subjects_life_site(to->subjects, i, &probe.site))
			continue;
		probe.body = to->memory->code_offsets[CONVENTION_C] +
			     to->memory->code[CONVENTION_C].handlers.items[point->handler].body;
		if (is_for_program(point, to->program))
			vector_push(probes, probe);
		if (point->kind == POINT_PROCESS_END && to->former && is_for_program(point, to->former->file))
			vector_push(probes, probe)->event = LIFE_FORMER_END;
	}
}

static void emit_unwind_table(struct emitter *out, struct module_notes *notes, struct frame_names *names,
			      struct module *module, uint64_t bias)
{
	const unwind_rows *rows;
	notes->frame_module = frame_names_add(names, module, bias, &rows);
	if (!notes->frame_module)
		return;
	emit_align(out, sizeof(uint64_t));
	notes->unwind_rows = (uint32_t)out->bytes.count;
	notes->unwind_row_count = (uint32_t)rows->count;
	emit_bytes(out, rows->items, rows->count * sizeof(*rows->items));
}

static struct caller_table emit_callers(struct emitter *out, const caller_ranges *ranges)
{
	if (!ranges->count)
		return (struct caller_table){ 0 };
	emit_align(out, sizeof(uint64_t));
	struct caller_table table = { (uint32_t)out->bytes.count, (uint32_t)ranges->count };
	emit_bytes(out, ranges->items, ranges->count * sizeof(*ranges->items));
	return table;
}

uint32_t notes_emit(struct emitter *out, const struct destination *to, const struct subject *subject,
		    const function_list *functions, uint64_t bias)
{
	const struct script *script = to->subjects->selection->script;
	struct module_notes notes = { 0 };
	address_list semaphores = { 0 };
	life_probe_list probes = { 0 };
	bool is_program = subject->file == to->program,
	     is_named = script_module_number(script, subject->file);
	if (script->program.modules.count)
		notes.loader = learn_loader(subject, bias);
	if (is_named)
		describe_tls(&notes, subject->file->module, is_program);
	find_semaphores(script, subject, functions, bias, &semaphores);
	if (is_program)
		find_life_probes(to, &probes);
	if (is_program && to->former)
		memcpy(notes.former_name, to->former->name, sizeof(notes.former_name));
	notes.semaphore_count = (uint32_t)semaphores.count;
	notes.life_probe_count = (uint32_t)probes.count;

	if (to->subjects->frame_names)
		emit_unwind_table(out, &notes, to->subjects->frame_names, subject->file->module, bias);

	notes.callers = emit_callers(out, &subject->callers.functions);
	notes.inlined_callers = emit_callers(out, &subject->callers.inlined);

	uint32_t offset = 0;
	// A watch's hit may be in any module, and the agent knows only those that have an arena.
	if (notes.frame_module || script_has_points(script, POINT_WATCH) || is_named || semaphores.count ||
	    probes.count || notes.loader.musl_debug || notes.loader.glibc_global ||
	    notes.loader.glibc_slots) {
		emit_align(out, sizeof(uint64_t));
		offset = (uint32_t)out->bytes.count;
		emit_bytes(out, &notes, sizeof(notes));
		emit_bytes(out, semaphores.items, semaphores.count * sizeof(*semaphores.items));
		emit_bytes(out, probes.items, probes.count * sizeof(*probes.items));
	}
	vector_free(&semaphores);
	vector_free(&probes);
	return offset;
}
