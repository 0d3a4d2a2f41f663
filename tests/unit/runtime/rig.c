#include "rig.h"

#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "runtime/lock.h"

int64_t rig_haste = 1;

// The linker sends the runtime's calls here, so that one program can be both sides.
bool __real_host_pause(struct script_context *context, unsigned round);
int64_t __real_host_clock(struct script_context *context);

static bool is_controller(const struct script_context *context)
{
	return context->lock_name > SHARD_LIMIT;
}

bool __wrap_host_pause(struct script_context *context, unsigned round)
{
	if (is_controller(context))
		return __real_host_pause(context, round);
	if (round > 40)
		usleep(50);
	return READ_ONCE(context->shared->state) == RUN_ACTIVE;
}

int64_t __wrap_host_clock(struct script_context *context)
{
	if (is_controller(context))
		return __real_host_clock(context);
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)((uint64_t)(now.tv_sec * SECOND_NS + now.tv_nsec) * (uint64_t)rig_haste);
}

bool __wrap_host_read(struct script_context *context, void *to, uint64_t from, size_t size)
{
	return !is_controller(context) && from >= PAGE_BYTES && memcpy(to, (const void *)from, size);
}

int64_t __wrap_host_read_string(struct script_context *context, char *to, uint64_t from, size_t size)
{
	if (is_controller(context) || from < PAGE_BYTES)
		return -1;
	return stpncpy(to, (const char *)from, size) - to;
}

char *__wrap_script_describe_place(UNUSED const struct script *script, uint32_t place)
{
	return text_format("at place %u", place);
}

uint32_t rig_constant(struct rig *rig, const void *bytes, size_t size)
{
	size_t offset = rig->script.program.constants.count, whole = whole_words(size);
	uint8_t *constants = vector_reserve(&rig->script.program.constants, whole);
	memcpy(memset(constants + offset, 0, whole), bytes, size);
	rig->script.program.constants.count += whole;
	return (uint32_t)offset;
}

uint32_t rig_format(struct rig *rig, const char *text, uint64_t literals)
{
	struct format format;
	assert_null(format_describe(&format, text));
	format.literals = literals;
	uint32_t offset = rig_constant(rig, &format, sizeof(format));
	rig_constant(rig, text, strlen(text) + 1);
	return offset;
}

uint32_t rig_global(struct rig *rig, uint64_t size)
{
	uint32_t offset = rig->script.program.globals_bytes;
	if (!offset)
		offset = sizeof(struct script_lock);
	rig->script.program.globals_bytes = (uint32_t)(offset + ROUND_UP(size, 64));
	return offset;
}

uint32_t rig_array(struct rig *rig, struct array array)
{
	array.offset = rig_global(rig, array_lay_out(&array));
	return rig_constant(rig, &array, sizeof(array));
}

uint32_t rig_handler(struct rig *rig, uint32_t lock)
{
	uint32_t index = (uint32_t)rig->script.program.functions.count;
	vector_push(&rig->script.program.functions,
		    (struct ir_function){ .frame_bytes = 4096, .label_count = 8 });
	vector_push(&rig->script.program.handlers, (struct ir_handler){ .function = index, .lock = lock });
	return index;
}

static struct ir_function *last_function(struct rig *rig)
{
	return &rig->script.program.functions.items[rig->script.program.functions.count - 1];
}

struct ir_value rig_emit(struct rig *rig, struct ir_instruction instruction)
{
	if (instruction.result.kind == IR_NOTHING)
		instruction.result = (struct ir_value){ IR_VIRTUAL, last_function(rig)->register_count++ };
	return vector_push(&last_function(rig)->code, instruction)->result;
}

struct ir_value rig_address(struct rig *rig, enum ir_space space, uint32_t offset)
{
	return rig_emit(rig, (struct ir_instruction){ .op = IR_ADDRESS, .space = space, .offset = offset });
}

struct ir_value rig_call(struct rig *rig, enum runtime_call call, size_t count,
			 const struct ir_value *arguments)
{
	uint32_t first = (uint32_t)last_function(rig)->arguments.count;
	for (size_t i = 0; i < count; i++)
		vector_push(&last_function(rig)->arguments, arguments[i]);
	return rig_emit(rig, (struct ir_instruction){ .op = IR_RUNTIME,
						      .index = call,
						      .label = IR_NO_LABEL,
						      .first_argument = first,
						      .argument_count = (uint32_t)count });
}

void rig_start(struct rig *rig)
{
	struct shared_layout *layout = &rig->layout;
	rig->script.lock_count = 1;
	rig_global(rig, 0);
	script_host_measure(&rig->script, layout);
	layout->globals = ROUND_UP(sizeof(struct shared_header), PAGE_BYTES);
	layout->output = layout->globals + layout->globals_bytes;
	layout->sites = layout->output + layout->output_bytes;
	layout->site_text = layout->sites + SITE_LIMIT * sizeof(struct shared_site);
	layout->shards = layout->site_text + SITE_TEXT_BYTES;
	layout->size = layout->shards + (uint64_t)SHARD_LIMIT * layout->shard_bytes;
	rig->shared = mmap(NULL, layout->size, PROT_READ | PROT_WRITE,
			   MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	assert_ptr_not_equal(rig->shared, MAP_FAILED);
	if (!rig->output)
		rig->output = open_memstream(&rig->text, &rig->text_size);
	rig->host = script_host_create(&rig->script, rig->shared, layout, false, rig->output);
	rig_haste = 1;
}

void rig_free(struct rig *rig)
{
	script_host_destroy(rig->host);
	fclose(rig->output);
	free(rig->text);
	munmap(rig->shared, rig->layout.size);
	vector_each(function, &rig->script.program.functions) {
		vector_free(&function->code);
		vector_free(&function->arguments);
	}
	vector_free(&rig->script.program.functions);
	vector_free(&rig->script.program.handlers);
	vector_free(&rig->script.program.constants);
	vector_free(&rig->script.sharded);
}

const char *rig_printed(struct rig *rig)
{
	struct error err;
	assert_true(script_host_drain(rig->host, &err));
	return rig->text;
}

struct script_context rig_thread(struct rig *rig, uint32_t shard, uint32_t process)
{
	rig->shared->shard_owners[shard] = process;
	if (rig->shared->shards_used <= shard)
		rig->shared->shards_used = shard + 1;
	return (struct script_context){
		.shared = rig->shared,
		.layout = &rig->layout,
		.globals = (uint8_t *)rig->shared + rig->layout.globals,
		.constants = rig->script.program.constants.items,
		.lock_name = shard + 1,
	};
}

struct shard *rig_shard(struct rig *rig, uint32_t index)
{
	return (struct shard *)((uint8_t *)rig->shared + rig->layout.shards +
				(size_t)index * rig->layout.shard_bytes);
}

const void *rig_at(const struct rig *rig, uint32_t constant)
{
	return rig->script.program.constants.items + constant;
}

bool rig_lock(struct script_context *context)
{
	return lock_try(context, (struct script_lock *)context->globals) || runtime_lock(context, 0);
}

void rig_unlock(struct script_context *context)
{
	PUBLISH(((struct script_lock *)context->globals)->owner, 0);
}

uint64_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return *seed ^ *seed >> 32;
}
