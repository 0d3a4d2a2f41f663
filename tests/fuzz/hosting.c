#include "hosting.h"

#include <fcntl.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "control/results/json_results.h"
#include "control/results/prometheus.h"
#include "runtime/queue.h"
#include "script/compile.h"

#define PART_DISTANCE (UINT64_C(1) << 36)

enum { PARTS = 7, PRETENDED_ADDRESS = 4096 };

struct cursor pretended_memory;
static struct hosting *current;

bool __wrap_host_read(struct script_context *context, void *to, uint64_t from, size_t size)
{
	(void)context;
	struct cursor at = cursor_after(pretended_memory, from - PRETENDED_ADDRESS);
	return cursor_copy(&at, to, size);
}

int64_t __wrap_host_read_string(struct script_context *context, char *to, uint64_t from, size_t size)
{
	for (size_t i = 0; i < size; i++) {
		if (!__wrap_host_read(context, to + i, from + i, 1))
			return -1;
		if (!to[i])
			return (int64_t)i;
	}
	return (int64_t)size;
}

// Whoever is waited for finishes at once, since waits are bounded only by seconds.
bool __wrap_host_pause(struct script_context *context, unsigned round)
{
	for (uint32_t i = 0; i < MIN(context->shared->shards_used, SHARD_LIMIT); i++)
		((struct shard *)((char *)context->shared + context->layout->shards +
				  (size_t)i * context->layout->shard_bytes))
			->busy = 0;
	for (uint32_t i = 0; i < current->script->lock_count; i++)
		((struct script_lock *)context->globals)[i].owner = 0;
	return round < 2;
}

static void set_parts(struct hosting *hosting, bool is_open)
{
	const struct shared_layout *layout = &hosting->layout;
	const uint64_t sizes[PARTS] = { sizeof(struct shared_header),
					hosting->script->program.globals_bytes,
					sizeof(struct output_queue),
					SITE_LIMIT * sizeof(struct shared_site),
					SITE_TEXT_BYTES,
					layout->backtrace_frames ? sizeof(struct stack_table) : 0,
					(uint64_t)SHARD_LIMIT * layout->shard_bytes };
	for (size_t i = 0; i < PARTS; i++) {
		char *part = (char *)hosting->shared + i * PART_DISTANCE;
		size_t slack = ROUND_UP(sizes[i], PAGE_BYTES) - sizes[i];
		if (is_open) {
			EXPECT(mprotect(part, sizes[i], PROT_READ | PROT_WRITE) == 0);
			__asan_poison_memory_region(part + sizes[i], slack);
		} else {
			__asan_unpoison_memory_region(part + sizes[i], slack);
		}
	}
}

static bool observe(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
		    int64_t *result)
{
	*result = instruction->op == IR_SITE ? 0 : PRETENDED_ADDRESS + instruction->index;
	return instruction->op != IR_PEEK ||
	       __wrap_host_read(evaluator->context, result, (uint64_t)a, instruction->width);
}

static bool change(struct evaluator *evaluator, const struct ir_instruction *instruction, int64_t a,
		   int64_t b)
{
	(void)evaluator, (void)b;
	return instruction->op != IR_POKE || a % 2;
}

void hosting_start(struct hosting *hosting, const struct script *script)
{
	*hosting = (struct hosting){ .script = script,
				     .layout = { .globals = PART_DISTANCE,
						 .output = 2 * PART_DISTANCE,
						 .sites = 3 * PART_DISTANCE,
						 .site_text = 4 * PART_DISTANCE,
						 .stacks = 5 * PART_DISTANCE,
						 .shards = 6 * PART_DISTANCE,
						 .size = PARTS * PART_DISTANCE } };
	current = hosting;
	script_host_measure(script, &hosting->layout);
	// The same place each time, or each run would leave more of ASan's own memory behind.
	static void *place;
	place = mmap(place, hosting->layout.size, PROT_NONE,
		     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (place ? MAP_FIXED : 0), -1, 0);
	EXPECT(place != MAP_FAILED);
	hosting->shared = place;
	set_parts(hosting, true);
	hosting->host = script_host_create(script, hosting->shared, &hosting->layout, false, nowhere());
	struct evaluator *evaluator = &hosting->host->evaluator;
	evaluator->observe = observe;
	evaluator->change = change;
	evaluator->shard_values = ((struct shard *)((char *)place + hosting->layout.shards))->values;
	hosting->shared->shards_used = script->sharded.count > 0;
	const unwind_rows *rows;
	if (script->backtrace_frames)
		frame_names_add(script_host_frame_names(hosting->host), sample_program(), 0, &rows);
	hosting_run(hosting, script->initialise);
}

void hosting_end(struct hosting *hosting)
{
	script_host_destroy(hosting->host);
	set_parts(hosting, false);
}

void hosting_run(struct hosting *hosting, uint32_t handler)
{
	struct error err;
	if (handler != NO_HANDLER && script_host_run(hosting->host, handler, &err) == HANDLER_FAILED)
		EXPECT(*err.message && !strchr(err.message, '\033'));
}

void hosting_fire(struct hosting *hosting, enum point_kind kind)
{
	const struct script *script = hosting->script;
	vector_each(point, &script->points) {
		if (point->kind != kind || point->handler == NO_HANDLER)
			continue;
		scoped_memory uint8_t *pouch =
			allocate(script->program.handlers.items[point->handler].pouch_bytes, 1);
		hosting->host->evaluator.pouch = pouch;
		hosting_run(hosting, point->entry_handler);
		hosting_run(hosting, point->handler);
	}
}

void hosting_export(struct hosting *hosting)
{
	void (*const writers[])(FILE *, struct snapshot *) = { json_write_globals, prometheus_write };
	struct error err;
	for (size_t i = 0; i < COUNT(writers); i++) {
		struct snapshot snapshot;
		if ((writers[i] == prometheus_write && !prometheus_check_names(hosting->script, &err)) ||
		    !snapshot_take(hosting->host, &snapshot, &err))
			return;
		scoped_memory char *text = NULL;
		size_t size;
		FILE *file = open_memstream(&text, &size);
		writers[i](file, &snapshot);
		fclose(file);
		EXPECT(strlen(text) == size && !strchr(text, '\033'));
		snapshot_free(&snapshot);
	}
}

struct module *sample_program(void)
{
	static struct module *module;
	struct error err;
	if (!module)
		EXPECT(module_open(&module, open(SAMPLES "gcc.so", O_RDONLY | O_CLOEXEC), "gcc.so", &err));
	return module;
}

// Whatever path a script names, no other file is opened.
static bool find_sample(void *user, const char *module, const char *library, bool is_needed,
			module_list *found, struct error *err)
{
	(void)user, (void)library, (void)is_needed, (void)err;
	if (!module || *module != '/')
		vector_push(found, sample_program());
	return true;
}

bool compile_for_sample(struct script *script, struct cursor text, enum script_use use)
{
	const char *arguments[] = { "7", "word" };
	const char *limits[] = { "MAXACTION=30", "MAXMAPENTRIES=40", "MAXSTRINGLEN=61", "MAXNESTING=4" };
	struct script_options options = { .name = "fuzzed",
					  .text = (const char *)text.next,
					  .length = text.left,
					  .arguments = { arguments, COUNT(arguments), 0 },
					  .limits = { limits, COUNT(limits), 0 },
					  .may_change_program = true,
					  .exports_globals = use == FOR_EXPORT,
					  .watches_pages = text.left % 2,
					  .describes_variables = use == AS_POINT,
					  .find_modules = find_sample };
	struct error err = { 0 };
	bool compiled = (use == AS_POINT ? script_compile_point : script_compile)(script, &options, &err);
	EXPECT(compiled || *err.message);
	if (!compiled)
		fputs(err.message, stderr); // seen when one input is run alone
	return compiled;
}
