// A run's shared memory, as the controller reads it. A script fills it as usual; the input then says, step by
// step, what a probed process writes over it and what the controller does next.
#include <sys/param.h>

#include "control/profiler.h"
#include "hosting.h"
#include "runtime/queue.h"
#include "traces.h"

static const char text[] =
	"global word, n, total, sizes, by_number[6], by_name%[5], spread[3], texts[3]\n"
	"probe process.function(\"f\") { total++; sizes <<< int_arg(1) }\n"
	"probe process.function(\"g\") {\n"
	"	word = substr(word . \"ab\", 0, 9); by_number[n++ % 6] += n; by_name[word, n] = n\n"
	"	spread[n % 3] <<< n * n; texts[n % 3] = word; println(pp(), ppfunc(), ubacktrace())\n"
	"}\n"
	"probe timer.s(1) {\n"
	"	printf(\"%d %s %s %*.*s %c\\n\", total, word, \"literal\", n % 99, n % 99, word, n)\n"
	"	printf(\"%*d %.*f %.4M\", n % 99, n, n % 99, n, n)\n"
	"}\n"
	"probe timer.s(2) { print(@hist_log(sizes)); print(@hist_linear(sizes, 0, 9, 3)); "
	"print(@variance(sizes)) }\n"
	"probe timer.s(3) { foreach ([s+, i] in by_name) println(s, by_name[s, i], texts[i]) }\n"
	"probe timer.s(4) { foreach (i in spread @avg- limit 2) { print(@min(spread[i])); "
	"print(@hist_log(spread[i])) } }\n"
	"probe timer.s(5) { foreach (i in by_number-) delete texts[i]; delete by_number[1]; delete "
	"by_name[*, 1] }\n"
	"probe timer.s(6) { foreach (s = i in texts+) println(s, [s, *] in by_name); delete texts }\n";

static struct script script;

static void prepare(void)
{
	EXPECT(compile_for_sample(
		&script, (struct cursor){ .next = (const uint8_t *)text, .left = strlen(text) }, FOR_EXPORT));
}

enum step {
	WRITE_GLOBALS,
	WRITE_HEADER,
	WRITE_SHARD,
	WRITE_SITES,
	WRITE_STACKS,
	WRITE_QUEUE,
	ADD_RECORD,
	RUN_POINT,
	RELEASE,
	FREEZE,
	STEP_KINDS
};

// An offset in units of four bytes, a length, and the bytes.
static void overwrite(struct cursor *input, void *part, size_t part_size)
{
	size_t offset = 4 * cursor_unsigned(input, 2) % part_size, size = cursor_unsigned(input, 1);
	cursor_copy(input, (char *)part + offset, MIN(size, part_size - offset));
}

// A kind, a length in words, and the words.
static void add_record(struct cursor *input, struct output_queue *queue)
{
	uint64_t kind = cursor_unsigned(input, 4), words = cursor_unsigned(input, 1) % 16;
	queue->words[queue->written++ % QUEUE_WORDS] = kind << 32 | (words + 1);
	while (words--)
		queue->words[queue->written++ % QUEUE_WORDS] = cursor_unsigned(input, 8);
	queue->finished = queue->written;
}

static void take_step(struct hosting *hosting, struct cursor *input)
{
	struct shared_header *shared = hosting->shared;
	const struct shared_layout *layout = &hosting->layout;
	struct output_queue *queue = queue_of(&hosting->host->context);
	struct stack_table *stacks = (struct stack_table *)((char *)shared + layout->stacks);
	struct error err;
	switch ((enum step)(cursor_unsigned(input, 1) % STEP_KINDS)) {
	case WRITE_GLOBALS:
		return overwrite(input, (char *)shared + layout->globals, script.program.globals_bytes);
	case WRITE_HEADER:
		overwrite(input, shared, offsetof(struct shared_header, shard_owners[4]));
		// Each shard in use costs a page, so only one number past the first few is left as it is.
		shared->shards_used %= shared->shards_used == 0x7654321 ? UINT32_MAX : 4;
		return;
	case WRITE_SHARD:
		return overwrite(input, (char *)shared + layout->shards,
				 sizeof(struct shard) + script.program.shard_value_bytes);
	case WRITE_SITES:
		return overwrite(input, (char *)shared + layout->sites, sizeof(struct shared_site));
	case WRITE_STACKS:
		return overwrite(input, stacks->words, 256);
	case WRITE_QUEUE:
		return overwrite(input, queue, offsetof(struct output_queue, words[32]));
	case ADD_RECORD:
		return add_record(input, queue);
	case RUN_POINT:
		return hosting_run(
			hosting,
			script.points.items[cursor_unsigned(input, 1) % script.points.count].handler);
	case RELEASE:
		script_host_release(hosting->host, (uint32_t)cursor_unsigned(input, 1));
		return script_host_failure(hosting->host, &err);
	default:
		return script_host_freeze(hosting->host);
	}
}

static void run_shared(struct cursor input)
{
	struct hosting hosting;
	struct error err;
	hosting_start(&hosting, &script);
	for (int i = 0; i < 4; i++)
		hosting_fire(&hosting, POINT_ENTRY);
	while (input.left)
		take_step(&hosting, &input);
	EXPECT(script_host_drain(hosting.host, &err));
	hosting_export(&hosting);
	hosting_fire(&hosting, POINT_TIMER);
	hosting_end(&hosting);
}

static void seed_shared(void)
{
	for (int step = 0; step < STEP_KINDS; step++)
		add_seed((uint8_t[]){ step, 2, 0, 4, 1, 2, 3, 4, RUN_POINT, 1 }, 10);
	for (uint32_t at = 0; at < script.program.globals_bytes / 4; at += 16)
		add_seed((uint8_t[]){ WRITE_GLOBALS, at, at >> 8, 4, 2, 0, 0, 0, RUN_POINT, 1 }, 10);
	struct __attribute__((packed)) {
		uint8_t step;
		uint32_t kind;
		uint8_t count;
		uint64_t words[8];
	} record = { ADD_RECORD, RECORD_TEXT, 8, { 4, 0x1f31531f, 1, 1, 1, 1, 1, 1 } }; // a stack's token
	for (; record.kind >= RECORD_NEXT_FILE; record.kind--)
		add_seed(&record, sizeof(record));
	const uint8_t *constants = script.program.constants.items;
	for (record.kind = 0; record.kind + sizeof(struct format) < script.program.constants.count;
	     record.kind += 8)
		if (constants[record.kind + sizeof(struct format)] == '%')
			add_seed(&record, sizeof(record));
}

FUZZ_TARGET(shared_memory, .prepare = prepare, .run = run_shared, .make_seeds = seed_shared,
	    .most_bytes = 512, .short_runs = 500);

// Lines as the profiler's script prints them, and after a byte 0xff the stacks that they name.
static void run_samples(struct cursor input)
{
	static struct stack_table stacks;
	enum { STACK_BYTES = 512 };
	struct cursor lines = take_until(&input, "\xff");
	memset(stacks.words, 0, STACK_BYTES);
	cursor_copy(&input, stacks.words, MIN(input.left, STACK_BYTES));
	struct frame_names *names = frame_names_create(&stacks);
	const unwind_rows *rows;
	frame_names_add(names, sample_program(), 0, &rows);
	struct error err;
	struct profile_settings settings = { .path = WRITTEN_TRACE, .hz = 1000000 };
	struct profiler *profiler = profiler_create(&settings, &err);
	profiler_use_names(profiler, names);
	profiler_add_process(profiler, 1,
			     &(struct writer_process_facts){ .pid = 7, .program = "", .arguments = "" });
	FILE *stream = profiler_stream(profiler);
	fwrite(lines.next, 1, lines.left, stream);
	fclose(stream);
	EXPECT(profiler_finish(profiler, &err));
	frame_names_destroy(names);
	expect_whole_trace(WRITTEN_TRACE);
}

static void seed_samples(void)
{
	uint64_t frame = UINT64_C(1) << FRAME_MODULE_SHIFT | module_find(sample_program(), "steps")->address;
	struct __attribute__((packed)) {
		char lines[64], mark;
		uint64_t words[4];
	} seed = { "7 7 5000 1 a\n7 7 6000 0 a\n7 8 90000 1 b\n9 9 90000 1 c\n",
		   '\xff',
		   { 0, UINT64_C(2) << 32, frame, frame + FRAME_IS_RETURN - 40 } };
	add_seed(&seed, sizeof(seed));
}

FUZZ_TARGET(profile_samples, .run = run_samples, .make_seeds = seed_samples, .most_bytes = 512,
	    .short_runs = 200);
