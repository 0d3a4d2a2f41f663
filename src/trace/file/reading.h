// The reader's state. scan.c finds the good segments, reader.c makes the tables from them, and cursor.c and
// records.c read them again when their contents are wanted.
#pragma once

#include <zstd.h>

#include "trace/file/reader.h"
#include "trace/file/timebase.h"

// A good segment of steps or of records.
struct segment {
	uint64_t offset;
	uint64_t first_ns, last_ns; // in ticks until the clock is known
	uint64_t sequence;
	uint32_t thread; // the stream's number until the threads are known
	uint32_t count, calls;
	uint32_t process, pid, tid;
	char name[THREAD_NAME_BYTES + 1];
	uint8_t kind;
	bool ticks_are_cycles;
	bool is_piece;   // it goes on with a record that an earlier segment began
	bool follows;    // the stream's segment of this kind before it is there
	uint8_t closing; // the kind of step for calls open at its end, or 0 if the next segment goes on with
			 // them
};

struct numbered_process {
	uint32_t number;
	uint64_t offset; // 0 if it is known only from its threads
	struct trace_process facts;
};

enum { MOST_PLACES_NAMED = 8 };

struct reader {
	struct trace trace; // first, so that a pointer to it is one to the reader
	char *path;
	int fd;
	uint32_t file_id;
	timebase clock;
	VECTOR(struct segment) segments; // in file order
	// The segments by thread, each thread's in file order, and where each thread's begin.
	struct segment **by_thread;
	size_t *thread_starts;

	struct run_facts run;
	VECTOR(struct numbered_process) numbered_processes;
	VECTOR(struct trace_process) processes;
	VECTOR(struct trace_thread) threads;
	VECTOR(struct trace_function) functions;
	VECTOR(struct trace_loss) losses;
	VECTOR(char *) problems;
	VECTOR(char *) texts; // that the tables point to
	size_t name_bytes;
};

struct loaded_segment {
	struct segment_header header;
	struct byte_source facts, packed;
	byte_list body;
	ZSTD_DCtx *unpacker;
};

// Hands each good segment to `take`, which returns false if it makes no sense. Notes all else as problems.
bool scan_file(struct reader *reader, bool (*take)(struct reader *, uint64_t offset, struct loaded_segment *),
	       struct error *err);
void add_problem(struct reader *reader, const char *format, ...) __attribute__((format(printf, 2, 3)));

// Reads and checks a segment that the scan found, and its facts.
bool segment_load(const struct reader *reader, const struct segment *segment, struct loaded_segment *loaded,
		  struct thread_facts *facts_ret);
// Unpacks the next zstd frame. False if it does not fit.
bool segment_unpack(struct loaded_segment *loaded, void *to, size_t capacity, struct byte_source *part_ret);
void segment_free(struct loaded_segment *loaded);
// False if they are absurd.
bool take_thread_facts(struct byte_source *from, struct thread_facts *facts_ret);
bool fail_unreadable(const struct reader *reader, uint64_t offset, struct error *err);

static inline const timebase *clock_of(const struct reader *reader, const struct segment *segment)
{
	return segment->ticks_are_cycles ? &reader->clock : NULL;
}

// Goes through the segments of the selected threads.
struct segment_walk {
	const struct reader *reader;
	struct trace_selection selection; // with a real `to_ns`
	size_t next, end;
};

struct segment_walk walk_begin(const struct trace *trace, const struct trace_selection *selection);
// NULL at the end. Skips those that are empty, or over before the selected time.
const struct segment *walk_next(struct segment_walk *walk, enum segment_kind kind);
