#include "control/inject/run_memory.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "arch/x86_64/emit.h"
#include "base/memory_file.h"
#include "base/scoped.h"
#include "control/inject/link.h"
#include "control/select/samples.h"
#include "process/machine.h"
#include "protocol/backtrace.h"
#include "script/host/host.h"

static void lay_out(struct shared_layout *layout, const struct script *script,
		    const struct queue_shape *trace)
{
	script_host_measure(script, layout);
	layout->mailboxes = ROUND_UP(sizeof(struct shared_header), PAGE_BYTES);
	layout->globals = layout->mailboxes + ROUND_UP(MAILBOX_COUNT * sizeof(struct mailbox), PAGE_BYTES);
	layout->output = layout->globals + layout->globals_bytes;
	layout->sites = layout->output + layout->output_bytes;
	layout->site_text = layout->sites + ROUND_UP(SITE_LIMIT * sizeof(struct shared_site), PAGE_BYTES);
	layout->stacks = layout->site_text + SITE_TEXT_BYTES;
	layout->trace = layout->stacks +
			(layout->backtrace_frames ? ROUND_UP(sizeof(struct stack_table), PAGE_BYTES) : 0);
	layout->shards =
		layout->trace + QUEUE_HEADER_BYTES + (uint64_t)trace->buffer_bytes * trace->buffer_count;
	layout->size = layout->shards + (uint64_t)SHARD_LIMIT * layout->shard_bytes;
}

// The kernel marks a robust futex when its owner ends, however that happens. The list that leads it there is
// private.
static void show_presence(struct run_memory *memory)
{
	memory->shared->controller = (uint32_t)gettid();
	memory->robust_entry.next = &memory->robust_head.list;
	memory->robust_head = (struct robust_list_head){
		.list.next = &memory->robust_entry,
		.futex_offset =
			(long)((uintptr_t)&memory->shared->controller - (uintptr_t)&memory->robust_entry),
	};
	syscall(SYS_set_robust_list, &memory->robust_head, sizeof(memory->robust_head));
}

static bool create_shared(struct run_memory *memory, struct error *err)
{
	struct stat file;
	struct rlimit limit;
	// Going past it would raise SIGXFSZ.
	if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < memory->layout.size)
		return fail(err,
			    "the limit on a file's size is too low for %lu bytes of shared memory; raise it "
			    "with ulimit -f",
			    memory->layout.size);
	memory->shared_fd = memory_file_create(SHARED_FILE_NAME);
	// Unsealed, a process could shrink the file and our next read would raise SIGBUS.
	if (memory->shared_fd < 0 || ftruncate(memory->shared_fd, (off_t)memory->layout.size) < 0 ||
	    fcntl(memory->shared_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) < 0 ||
	    fstat(memory->shared_fd, &file) < 0)
		return fail_os(err, "cannot create %lu bytes of shared memory", memory->layout.size);
	void *shared =
		mmap(NULL, memory->layout.size, PROT_READ | PROT_WRITE, MAP_SHARED, memory->shared_fd, 0);
	if (shared == MAP_FAILED)
		return fail_os(err,
			       "cannot map %lu MB of shared memory; raise ulimit -v, or use smaller arrays "
			       "or buffers",
			       memory->layout.size >> 20);
	memory->shared = shared;
	memory->shared_inode = file.st_ino;
	show_presence(memory);
	return true;
}

static uint32_t append(struct emitter *image, const void *bytes, size_t size)
{
	emit_align(image, 64);
	emit_bytes(image, bytes, size);
	return (uint32_t)(image->bytes.count - size);
}

// Go's return addresses are never replaced, so only the C convention has hooks. They are indexed by point.
static void append_hooks(struct emitter *image, const struct run_memory *memory, const struct script *script)
{
	const struct handler_code *code = memory->code[CONVENTION_C].handlers.items;
	uint32_t base = memory->code_offsets[CONVENTION_C];
	vector_each(point, &script->points) {
		struct return_hook hook = { 0 };
		if (point->kind == POINT_RETURN && !memory->trace_shape.buffer_count)
			hook.handle = base + code[point->handler].body;
		if (point->kind == POINT_RETURN && point->entry_handler != NO_HANDLER) {
			hook.fill = base + code[point->entry_handler].body;
			hook.pouch_bytes = script->program.handlers.items[point->handler].pouch_bytes;
		}
		emit_bytes(image, &hook, sizeof(hook));
	}
}

// A counter's list starts with its leader, and goes on in the script's order.
static void link_samples(struct trigger *triggers, uint32_t count, const struct selection *selection)
{
	const struct probe_point *leaders[SAMPLE_COUNTERS];
	struct trigger *heads[SAMPLE_COUNTERS] = { 0 };
	uint32_t followers[SAMPLE_COUNTERS] = { 0 };
	samples_find_leaders(selection, leaders);
	for (size_t i = selection->script->points.count; i--;) {
		const struct probe_point *point = &selection->script->points.items[i];
		count -= is_trigger_point(point);
		if (point->kind != POINT_SAMPLE || selection->progress[i].is_off)
			continue;
		struct trigger *trigger = &triggers[count];
		uint32_t counter = trigger->counter = sample_counter(&point->sample);
		trigger->share = sample_share(&point->sample, &leaders[counter]->sample);
		if (point == leaders[counter]) {
			heads[counter] = trigger;
		} else {
			trigger->next_sample = followers[counter];
			followers[counter] = count + 1;
		}
	}
	for (size_t i = 0; i < SAMPLE_COUNTERS; i++)
		if (heads[i])
			heads[i]->next_sample = followers[i];
}

static void append_triggers(struct emitter *image, struct script_image *header,
			    const struct run_memory *memory, const struct selection *selection)
{
	const struct script *script = selection->script;
	const struct handler_code *code = memory->code[CONVENTION_C].handlers.items;
	uint32_t base = memory->code_offsets[CONVENTION_C];
	header->triggers = append(image, NULL, 0);
	header->watch_slots = script->watch_slots;
	header->watches_pages = script->watches_pages;
	header->changes_program = script->changes_program;
	vector_each(point, &script->points) {
		if (!is_trigger_point(point))
			continue;
		struct trigger trigger = { .kind = point->trigger,
					   .body = base + code[point->handler].body,
					   .name = point->watch_name,
					   .place = point->place };
		if (point->entry_handler != NO_HANDLER)
			trigger.locate = base + code[point->entry_handler].body;
		emit_bytes(image, &trigger, sizeof(trigger));
		header->trigger_count++;
		header->has_watches |= point->kind == POINT_WATCH;
		header->has_events |= point->kind == POINT_SAMPLE || script->watch_slots;
	}
	link_samples((struct trigger *)(image->bytes.items + header->triggers), header->trigger_count,
		     selection);
}

// For each handler, the ways in that its points take.
static uint8_t *find_entries(const struct script *script)
{
	uint8_t *entries = allocate(script->program.handlers.count + 1, 1);
	vector_each(point, &script->points) {
		uint8_t wanted = point->kind == POINT_ENTRY         ? ENTRY_THUNK
				 : point->kind == POINT_RETURN      ? ENTRY_THUNK | ENTRY_BODY
				 : point->kind == POINT_INSTRUCTION ? ENTRY_INNER_THUNK
								    : ENTRY_BODY;
		if (point->handler < script->program.handlers.count)
			entries[point->handler] |= wanted;
		if (point->entry_handler < script->program.handlers.count)
			entries[point->entry_handler] |= wanted;
	}
	return entries;
}

static bool build_script_image(struct emitter *image, struct run_memory *memory,
			       const struct selection *selection, struct error *err)
{
	const struct script *script = selection->script;
	bool clock_is_counter = memory->clock_is_counter;
	struct script_image header = { .layout = memory->layout,
				       .clock_is_counter = clock_is_counter,
				       .controller_is_root = geteuid() == 0,
				       .most_threads = machine_most_threads(),
				       .trace_shape = memory->trace_shape };
	append(image, &header, sizeof(header));
	header.constants = append(image, script->program.constants.items, script->program.constants.count);
	header.code = append(image, NULL, 0);
	scoped_memory uint8_t *entries = find_entries(script);
	for (enum convention convention = 0; convention < CONVENTION_COUNT; convention++) {
		struct machine_code *code = &memory->code[convention];
		if (!codegen_program(code, &script->program,
				     &(struct codegen_options){ .convention = convention,
								.clock_is_counter = clock_is_counter,
								.may_owe = true,
								.entries = entries },
				     err))
			return false;
		memory->code_offsets[convention] = append(image, code->bytes.items, code->bytes.count);
		header.stack_bytes =
			header.stack_bytes > code->stack_bytes ? header.stack_bytes : code->stack_bytes;
	}
	header.code_end = header.hooks = append(image, NULL, 0);
	header.hook_count = (uint32_t)script->points.count;
	append_hooks(image, memory, script);
	append_triggers(image, &header, memory, selection);
	memcpy(image->bytes.items, &header, sizeof(header));
	return true;
}

static bool create_code(struct run_memory *memory, const struct emitter *image, struct error *err)
{
	memory->script_offset = agent_image.text_bytes;
	memory->script_bytes = ROUND_UP(image->bytes.count, PAGE_BYTES);
	memory->code_fd = memory_file_create(CODE_FILE_NAME);
	return (memory->code_fd >= 0 &&
		memory_write(memory->code_fd, 0, &agent_image,
			     memory->has_stubs ? agent_image.text_bytes : agent_image.stubs) &&
		memory_write(memory->code_fd, memory->script_offset, image->bytes.items,
			     image->bytes.count) &&
		fcntl(memory->code_fd, F_ADD_SEALS,
		      F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE | F_SEAL_SEAL) == 0) ||
	       fail_os(err, "cannot create the agent's memory");
}

bool run_memory_create(struct run_memory *memory, const struct selection *selection, bool clock_is_counter,
		       struct queue_shape trace_shape, struct error *err)
{
	const struct script *script = selection->script;
	*memory = (struct run_memory){ .code_fd = -1,
				       .shared_fd = -1,
				       .reads_command_line = script->reads_command_line,
				       .clock_is_counter = clock_is_counter,
				       .trace_shape = trace_shape };
	lay_out(&memory->layout, script, &trace_shape);
	vector_each(point, &script->points)
		memory->has_stubs |= point->kind == POINT_RETURN;
	struct emitter image = { 0 };
	bool ok = build_script_image(&image, memory, selection, err) && create_shared(memory, err) &&
		  create_code(memory, &image, err);
	vector_free(&image.bytes);
	return ok;
}

void run_memory_destroy(struct run_memory *memory)
{
	if (memory->shared) {
		memory->shared->controller = FUTEX_OWNER_DIED;
		syscall(SYS_set_robust_list, NULL, sizeof(memory->robust_head));
		munmap(memory->shared, memory->layout.size);
	}
	for (enum convention convention = 0; convention < CONVENTION_COUNT; convention++)
		machine_code_free(&memory->code[convention]);
	close(memory->code_fd);
	close(memory->shared_fd);
}
