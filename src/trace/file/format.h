// The layout of a trace file, which docs/trace-format.md describes. Fixed fields are little-endian, as the
// CPU is.
#pragma once

#include <stddef.h>

#include "base/bytes.h"
#include "base/vector.h"
#include "trace/file/trace.h"

#define FILE_MAGIC "\x89STYLET\n"
#define SEGMENT_MARKER "\xf5SEG"
#define MOST_TIME (UINT64_C(1) << 62)

enum {
	MOST_FACT_BYTES = 1 << 18,
	MOST_PART_BYTES = 1 << 18, // of one zstd frame's content
	MOST_PACKED_BYTES = 1 << 20,
	MOST_SEGMENT_STEPS = MOST_PART_BYTES / 2,
	MOST_LISTED_CALLS = 1024,
	MOST_FUNCTIONS = 1 << 20,
	MOST_NAME_BYTES = 1 << 27, // of all functions together
	THREAD_NAME_BYTES = 16,
	RATE_SHIFT = 32,
};

// The same in every version.
struct file_identity {
	char magic[8];
	uint32_t version, check;
};

// All zero but for the check, unless a write failed. It is filled in in place, which a full disk allows.
struct file_stop {
	uint64_t lost_calls;
	uint32_t error_number, check;
};

struct file_header {
	struct file_identity identity;
	struct file_stop stop;
};

enum segment_kind { SEGMENT_RUN = 1, SEGMENT_PROCESS, SEGMENT_FUNCTIONS, SEGMENT_STEPS, SEGMENT_RECORDS };

// Followed by its body: facts, then zstd frames.
struct segment_header {
	char marker[4];
	uint32_t file_id; // tells this file's segments from those of a trace inside a client's record
	uint32_t sequence, kind;
	uint32_t fact_bytes, packed_bytes;
	uint32_t body_check, check;
};

// The structs from here on hold only uint64_t, and are stored as one varint a field.

struct clock_point {
	uint64_t ticks, ns;
	uint64_t rate; // nanoseconds a tick, shifted by RATE_SHIFT; 0 if the point is none
};

// Followed by `loss_count` pairs of count and reason. A later one replaces an earlier one.
struct run_facts {
	uint64_t is_final;
	uint64_t entries_only, most_depth, least_duration_ns, flight_bytes;
	uint64_t wall_offset_ns;
	uint64_t calls, lost, filtered, overwritten;
	struct clock_point clock;
	uint64_t loss_count;
};

// Followed by the program and the command.
struct process_facts {
	uint64_t process, pid, end, status;
};

struct function_facts {
	uint64_t first, count;
};

enum { FUNCTION_HAS_EXITS = 1, FUNCTION_IN_NEW_MODULE = 2 };

// Of steps and of records. Followed by the thread's name.
struct thread_facts {
	uint64_t stream, process, pid, tid;
	uint64_t sequence;    // among the stream's segments of this kind
	uint64_t shift;       // a unit of time is 2^shift ticks
	uint64_t first, span; // in units
	struct clock_point clock;
	uint64_t count;          // steps, or records that end here
	uint64_t calls;          // of steps
	uint64_t function_bound; // of steps: all their functions are below it
	uint64_t piece;          // of records: how many segments of a large record came before
};

// A step's 16-bit code. The exits are in the order of `enum step_kind`.
enum step_code {
	CODE_RETURN,
	CODE_UNWOUND,
	CODE_STILL_OPEN,
	CODE_CUT,
	CODE_SWITCHED,
	CODE_UNTIMED,
	CODE_REOPEN,     // the function is among the extras
	CODE_CALL,       // likewise
	CODE_FIRST_CALL, // plus the function
};

// In place of a step's byte of time: the extras hold what is to be added to this.
enum { DELTA_ESCAPE = UINT8_MAX };

// Codes are stored as all their low bytes, then all their high bytes. zstd's matches then span twice as many
// steps, which makes it several times as fast on recursive programs.
void split_codes(const uint16_t *codes, size_t count, uint8_t *low_ret, uint8_t *high_ret);
void join_codes(const uint8_t *low, const uint8_t *high, size_t count, uint16_t *codes_ret);

uint32_t checksum(const void *bytes, size_t size);
// For the structs above that end in a `check`.
#define CHECK_OF(pointer) checksum(pointer, sizeof(*(pointer)) - sizeof(uint32_t))

// A struct of uint64_t, as varints.
void put_numbers(byte_list *to, const void *numbers, size_t size);
void put_text(byte_list *to, const char *text);

// Reading past the end yields zeros and sets `is_bad`.
struct byte_source {
	const uint8_t *at, *end;
	bool is_bad;
};

// NULL if there are not so many.
const uint8_t *take_bytes(struct byte_source *from, uint64_t size);
uint64_t take_number(struct byte_source *from);
void take_numbers(struct byte_source *from, void *numbers_ret, size_t size);
// Points into the source.
const char *take_text(struct byte_source *from);
