// Trace files, and the records of the memory tracer within them.
#include <zstd.h>

#include "client/tools/memtrace/records.h"
#include "trace/file/format.h"
#include "traces.h"

// A few bytes may claim up to MOST_FUNCTIONS, which is within the limits, but takes seconds under ASan.
enum { MOST_QUICK_FUNCTIONS = 600 };

static file_bytes sample_trace(struct trace_writer_options options)
{
	static const char calls[] = "0(1(2())3(4()5(7())"; // the last two stay open
	struct error err;
	options.path = WRITTEN_TRACE;
	struct trace_writer *writer = trace_writer_create(&options, &err);
	struct writer_process_facts facts = {
		7, "/bin/a", "a\0-b", 5, trace_writer_add_names(writer, describe_awkwardly, NULL), false
	};
	struct writer_process *process = trace_writer_add_process(writer, &facts);
	for (int tid = 7; tid < 9; tid++) {
		struct writer_stream *stream = trace_writer_add_stream(writer, process, tid, "worker");
		uint64_t ticks = trace_writer_now(process), open[8], depth = 0;
		for (const char *at = calls; *at; at += *at == ')' ? 1 : 2) {
			if (*at != ')')
				open[depth] = (1000 - 4 * depth) << EVENT_FRAME_SHIFT |
					      (*at - '0') << EVENT_FUNCTION_SHIFT;
			uint64_t what = *at == ')' ? open[--depth] | EVENT_EXIT : open[depth++] | EVENT_ENTRY;
			trace_writer_add_events(writer, stream,
						&(struct trace_event){ ticks += 90 * depth, what }, 1);
			if (*at == '2')
				trace_writer_flush(writer);
			if (*at == '5' && tid == 8)
				trace_writer_lose_calls(writer, stream, 3);
		}
		trace_writer_add_record(writer, stream, 5, ticks, "a\"\1", 3);
	}
	trace_writer_note_loss(writer, "things", 2);
	EXPECT(trace_writer_finish(writer, NULL, &err));
	return read_whole(WRITTEN_TRACE);
}

// The file as it is, for the search for good segments.
static void run_file(struct cursor input)
{
	read_trace(input_path(input), (struct cursor){ 0 });
}

static void seed_files(void)
{
	file_bytes file = sample_trace((struct trace_writer_options){ 0 });
	add_seed(file.items, file.count);
	vector_free(&file);
}

FUZZ_TARGET(trace_file, .run = run_file, .make_seeds = seed_files, .most_bytes = 4096, .short_runs = 300);

// The file with neither checksums nor compression. Each segment is SEGMENT_MARKER, a byte for its kind, its
// facts, and PART_MARK before the content of each zstd frame.
#define PART_MARK "\xf5ZST"

static bool claims_many_functions(uint32_t kind, struct cursor facts)
{
	struct byte_source from = { facts.next, facts.next + facts.left, false };
	struct thread_facts thread;
	take_numbers(&from, &thread, sizeof(thread));
	uint64_t bound = kind == SEGMENT_FUNCTIONS ? thread.stream
			 : kind >= SEGMENT_STEPS   ? thread.function_bound
						   : 0;
	return bound > MOST_QUICK_FUNCTIONS && bound <= MOST_FUNCTIONS;
}

static void put_segment(byte_list *file, struct cursor segment, uint32_t sequence)
{
	static ZSTD_CCtx *packer;
	packer = packer ?: ZSTD_createCCtx();
	struct segment_header header = { .marker = SEGMENT_MARKER,
					 .sequence = sequence,
					 .kind = (uint32_t)cursor_unsigned(&segment, 1) };
	struct cursor facts = take_until(&segment, PART_MARK);
	if (claims_many_functions(header.kind, facts))
		return;
	byte_list body = { 0 };
	vector_reserve(&body, 0);
	bytes_append(&body, facts.next, facts.left);
	for (const uint8_t *end = facts.next + facts.left; end != segment.next;) {
		struct cursor part = take_until(&segment, PART_MARK);
		size_t room = ZSTD_compressBound(part.left);
		vector_reserve(&body, room);
		body.count +=
			ZSTD_compressCCtx(packer, body.items + body.count, room, part.next, part.left, -99);
		end = part.next + part.left;
	}
	header.fact_bytes = (uint32_t)facts.left;
	header.packed_bytes = (uint32_t)(body.count - facts.left);
	header.body_check = checksum(body.items, body.count);
	header.check = CHECK_OF(&header);
	bytes_append(file, &header, sizeof(header));
	bytes_append(file, body.items, body.count);
	vector_free(&body);
}

static void run_contents(struct cursor input)
{
	struct file_header header = { .identity = { FILE_MAGIC, TRACE_FORMAT_VERSION, 0 } };
	header.identity.check = CHECK_OF(&header.identity);
	header.stop.check = CHECK_OF(&header.stop);
	byte_list file = { 0 };
	bytes_append(&file, &header, sizeof(header));
	struct cursor choices = take_until(&input, SEGMENT_MARKER);
	for (uint32_t sequence = 0; input.left; sequence++)
		put_segment(&file, take_until(&input, SEGMENT_MARKER), sequence);
	read_trace(input_path((struct cursor){ .next = file.items, .left = file.count }), choices);
	vector_free(&file);
}

static void put_unpacked(byte_list *seed, struct cursor file)
{
	static uint8_t part[MOST_PART_BYTES];
	cursor_skip(&file, sizeof(struct file_header));
	for (struct segment_header header; cursor_copy(&file, &header, sizeof(header));) {
		bytes_append(seed, SEGMENT_MARKER, strlen(SEGMENT_MARKER));
		vector_push(seed, (uint8_t)header.kind);
		bytes_append(seed, file.next, header.fact_bytes);
		cursor_skip(&file, header.fact_bytes);
		for (size_t left = header.packed_bytes, size; left; left -= size, cursor_skip(&file, size)) {
			size = ZSTD_findFrameCompressedSize(file.next, left);
			bytes_append(seed, PART_MARK, strlen(PART_MARK));
			bytes_append(seed, part, ZSTD_decompress(part, sizeof(part), file.next, size));
		}
	}
}

static void seed_contents(void)
{
	static const struct trace_writer_options variants[] = { { 0 },
								{ .ticks_are_cycles = true },
								{ .entries_only = true },
								{ .sample_period_ns = 50, .most_depth = 2 } };
	for (size_t i = 0; i < COUNT(variants); i++) {
		file_bytes file = sample_trace(variants[i]);
		for (int output = 0; output < TRACE_OUTPUTS; output++) {
			byte_list seed = { 0 };
			bytes_append(&seed, (uint8_t[]){ output, 35 * i, i == 1 ? 0x7c : 0 }, 3);
			put_unpacked(&seed, (struct cursor){ .next = file.items, .left = file.count });
			add_seed(seed.items, seed.count);
			vector_free(&seed);
		}
		vector_free(&file);
	}
}

FUZZ_TARGET(trace_contents, .run = run_contents, .make_seeds = seed_contents, .most_bytes = 2048,
	    .short_runs = 400);

static VECTOR(struct access) accesses;
static size_t accesses_seen;

static void keep_access(uint64_t tid, struct access access)
{
	(void)tid;
	vector_push(&accesses, access);
}

static void compare_access(uint64_t tid, struct access access)
{
	EXPECT(tid == 7 && accesses_seen < accesses.count);
	EXPECT(memcmp(&access, &accesses.items[accesses_seen++], sizeof(access)) == 0);
}

// What a record of the memory tracer unpacks to survives packing.
static void run_accesses(struct cursor input)
{
	accesses.count = accesses_seen = 0;
	accesses_unpack(input.next, input.left, keep_access);
	byte_list packed = accesses_pack(7, accesses.items, accesses.count);
	EXPECT(accesses_unpack(packed.items, packed.count, compare_access) &&
	       accesses_seen == accesses.count);
	vector_free(&packed);
}

static void seed_accesses(void)
{
	byte_list packed =
		accesses_pack(7, (struct access[]){ { 1 << 30, 8UL << 48 | 99 }, { 16, ~0UL } }, 2);
	add_seed(packed.items, packed.count);
	vector_free(&packed);
}

FUZZ_TARGET(memtrace_record, .run = run_accesses, .make_seeds = seed_accesses, .most_bytes = 128,
	    .short_runs = 2000);
