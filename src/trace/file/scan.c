// Finds and loads segments. Files are read, not mapped: one that shrinks meanwhile must not raise SIGBUS.
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "trace/file/reading.h"

// A file without the magic number is a trace only if a segment begins within this many bytes.
enum { MOST_LOST_HEAD_BYTES = 4 << 20, SEARCH_BYTES = 4096 };

struct scan {
	struct reader *reader;
	struct loaded_segment loaded;
	uint64_t good_end; // of the last good segment
	uint64_t next_sequence, missing_segments;
	uint64_t wasted_bytes;
	uint64_t damaged_places;
	bool has_id;
};

void add_problem(struct reader *reader, const char *format, ...)
{
	char text[256];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	vector_push(&reader->problems, text_copy(text));
}

// What cannot be read counts as damaged.
static size_t read_at(const struct reader *reader, void *to, size_t size, uint64_t offset)
{
	ssize_t got = TEMP_FAILURE_RETRY(pread(reader->fd, to, size, (off_t)offset));
	return got < 0 ? 0 : (size_t)got;
}

static bool is_sound(const struct segment_header *header)
{
	return memcmp(header->marker, SEGMENT_MARKER, sizeof(header->marker)) == 0 &&
	       header->check == CHECK_OF(header) && header->fact_bytes <= MOST_FACT_BYTES &&
	       header->packed_bytes <= MOST_PACKED_BYTES;
}

static bool load_header(const struct reader *reader, uint64_t offset, struct segment_header *header_ret)
{
	return read_at(reader, header_ret, sizeof(*header_ret), offset) == sizeof(*header_ret) &&
	       is_sound(header_ret);
}

static bool load_body(const struct reader *reader, uint64_t offset, struct loaded_segment *loaded)
{
	size_t size = (size_t)loaded->header.fact_bytes + loaded->header.packed_bytes;
	vector_reserve(&loaded->body, size);
	const uint8_t *body = loaded->body.items, *packed = body + loaded->header.fact_bytes;
	loaded->facts = (struct byte_source){ .at = body, .end = packed };
	loaded->packed = (struct byte_source){ .at = packed, .end = body + size };
	return read_at(reader, loaded->body.items, size, offset + sizeof(loaded->header)) == size &&
	       checksum(body, size) == loaded->header.body_check;
}

// The next sound header at or after `offset`, or `end`.
static uint64_t find_header(const struct reader *reader, uint64_t offset, uint64_t end)
{
	for (; offset < end; offset += SEARCH_BYTES) {
		char block[SEARCH_BYTES + sizeof(struct segment_header) - 1];
		size_t size = read_at(reader, block, sizeof(block), offset);
		for (const char *at = block;
		     (at = memchr(at, SEGMENT_MARKER[0], (size_t)(block + size - at))); at++) {
			struct segment_header header;
			if (at + sizeof(header) > block + size)
				break;
			memcpy(&header, at, sizeof(header));
			if (is_sound(&header))
				return MIN(offset + (uint64_t)(at - block), end);
		}
	}
	return end;
}

static bool read_file_header(struct scan *scan, struct error *err)
{
	struct reader *reader = scan->reader;
	struct file_header header = { 0 };
	size_t size = read_at(reader, &header, sizeof(header), 0);
	bool has_magic = memcmp(header.identity.magic, FILE_MAGIC, sizeof(header.identity.magic)) == 0;
	bool has_version = has_magic && header.identity.check == CHECK_OF(&header.identity);
	if (has_version && header.identity.version != TRACE_FORMAT_VERSION)
		return fail(err,
			    "%s has trace format version %" PRIu32
			    ", and this Stylet reads version %d; use a newer Stylet",
			    reader->path, header.identity.version, TRACE_FORMAT_VERSION);
	if (!has_magic && find_header(reader, 0, MOST_LOST_HEAD_BYTES) == MOST_LOST_HEAD_BYTES)
		return fail(err, "%s is %s; `stylet record` writes one", reader->path,
			    size ? "not a Stylet trace" : "empty, and so not a Stylet trace");
	reader->trace.version = TRACE_FORMAT_VERSION;
	if (size < sizeof(header) || !has_version || header.stop.check != CHECK_OF(&header.stop))
		return true;
	scan->good_end = sizeof(header);
	if (header.stop.error_number) {
		reader->trace.lost = header.stop.lost_calls;
		add_problem(reader, "writing stopped early: %s", strerror((int)header.stop.error_number));
	}
	return true;
}

static void note_damage(struct scan *scan, uint64_t end)
{
	if (end > scan->good_end && scan->damaged_places++ < MOST_PLACES_NAMED)
		add_problem(scan->reader, "bytes %" PRIu64 " to %" PRIu64 " are %s", scan->good_end, end - 1,
			    end == scan->reader->trace.file_bytes ? "cut short or damaged" : "damaged");
}

static void note_good(struct scan *scan, uint64_t offset, uint64_t end)
{
	const struct segment_header *header = &scan->loaded.header;
	note_damage(scan, offset);
	scan->good_end = end;
	scan->missing_segments += header->sequence - scan->next_sequence;
	scan->next_sequence = (uint64_t)header->sequence + 1;
	scan->reader->file_id = header->file_id;
	scan->has_id = true;
}

bool scan_file(struct reader *reader, bool (*take)(struct reader *, uint64_t offset, struct loaded_segment *),
	       struct error *err)
{
	struct scan scan = { .reader = reader };
	if (!read_file_header(&scan, err))
		return false;
	const struct segment_header *header = &scan.loaded.header;
	uint64_t size = reader->trace.file_bytes;
	for (uint64_t offset = scan.good_end; offset < size;) {
		if (!load_header(reader, offset, &scan.loaded.header) ||
		    header->sequence < scan.next_sequence ||
		    (scan.has_id && header->file_id != reader->file_id)) {
			offset = find_header(reader, offset + 1, size);
			continue;
		}
		uint64_t end = offset + sizeof(*header) + header->fact_bytes + header->packed_bytes;
		if (!load_body(reader, offset, &scan.loaded)) {
			// If bytes were taken out, the next segment begins inside this one. Searching there
			// is rationed, or forged headers would make the scan quadratic.
			scan.wasted_bytes += end - offset;
			offset = scan.wasted_bytes <= 4 * size + MOST_PACKED_BYTES ? offset + sizeof(*header)
										   : end;
			continue;
		}
		if (take(reader, offset, &scan.loaded))
			note_good(&scan, offset, end);
		offset = end;
	}
	note_damage(&scan, size);
	if (scan.damaged_places > MOST_PLACES_NAMED)
		add_problem(reader, "further damaged places: %" PRIu64,
			    scan.damaged_places - MOST_PLACES_NAMED);
	if (scan.missing_segments)
		add_problem(reader, "%" PRIu64 " of the first %" PRIu64 " segments", scan.missing_segments,
			    scan.next_sequence);
	segment_free(&scan.loaded);
	return true;
}

bool take_thread_facts(struct byte_source *from, struct thread_facts *facts_ret)
{
	take_numbers(from, facts_ret, sizeof(*facts_ret));
	const struct thread_facts *facts = facts_ret;
	return !from->is_bad && facts->stream <= UINT32_MAX && facts->process <= UINT32_MAX &&
	       facts->shift < 32 && facts->first <= MOST_TIME >> facts->shift &&
	       facts->span <= (MOST_TIME >> facts->shift) - facts->first &&
	       facts->count <= MOST_SEGMENT_STEPS && facts->calls <= facts->count &&
	       facts->function_bound <= MOST_FUNCTIONS;
}

bool segment_load(const struct reader *reader, const struct segment *segment, struct loaded_segment *loaded,
		  struct thread_facts *facts_ret)
{
	if (!load_header(reader, segment->offset, &loaded->header) ||
	    loaded->header.file_id != reader->file_id || !load_body(reader, segment->offset, loaded) ||
	    !take_thread_facts(&loaded->facts, facts_ret))
		return false;
	const timebase *clock = clock_of(reader, segment);
	return timebase_ns(clock, facts_ret->first << facts_ret->shift) == segment->first_ns &&
	       timebase_ns(clock, (facts_ret->first + facts_ret->span) << facts_ret->shift) ==
		       segment->last_ns;
}

bool segment_unpack(struct loaded_segment *loaded, void *to, size_t capacity, struct byte_source *part_ret)
{
	struct byte_source *packed = &loaded->packed;
	if (!loaded->unpacker)
		loaded->unpacker = ZSTD_createDCtx();
	size_t frame_size = ZSTD_findFrameCompressedSize(packed->at, (size_t)(packed->end - packed->at));
	if (!loaded->unpacker || ZSTD_isError(frame_size))
		return false;
	size_t size = ZSTD_decompressDCtx(loaded->unpacker, to, capacity, take_bytes(packed, frame_size),
					  frame_size);
	if (ZSTD_isError(size))
		return false;
	*part_ret = (struct byte_source){ .at = to, .end = (const uint8_t *)to + size };
	return true;
}

void segment_free(struct loaded_segment *loaded)
{
	vector_free(&loaded->body);
	ZSTD_freeDCtx(loaded->unpacker);
}

bool fail_unreadable(const struct reader *reader, uint64_t offset, struct error *err)
{
	return fail(err,
		    "cannot read the segment at byte %" PRIu64
		    " of %s: the file has changed, or was not written by Stylet",
		    offset, reader->path);
}

struct segment_walk walk_begin(const struct trace *trace, const struct trace_selection *selection)
{
	const struct reader *reader = (const struct reader *)trace;
	struct segment_walk walk = { .reader = reader, .end = reader->segments.count };
	if (selection)
		walk.selection = *selection;
	if (!walk.selection.to_ns)
		walk.selection.to_ns = UINT64_MAX;
	uint32_t thread = walk.selection.thread;
	if (walk.selection.from_ns > walk.selection.to_ns ||
	    (walk.selection.one_thread && thread >= trace->thread_count)) {
		walk.end = 0;
	} else if (walk.selection.one_thread) {
		walk.selection.in_file_order = false;
		walk.next = reader->thread_starts[thread];
		walk.end = reader->thread_starts[thread + 1];
	}
	return walk;
}

const struct segment *walk_next(struct segment_walk *walk, enum segment_kind kind)
{
	while (walk->next < walk->end) {
		size_t index = walk->next++;
		const struct segment *segment = walk->selection.in_file_order
							? &walk->reader->segments.items[index]
							: walk->reader->by_thread[index];
		if (segment->kind == kind && (segment->count || kind == SEGMENT_RECORDS) &&
		    segment->last_ns >= walk->selection.from_ns)
			return segment;
	}
	return NULL;
}
