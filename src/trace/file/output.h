// Builds segments, and sends them to the file or to a flight recorder's memory.
#pragma once

#include <zstd.h>

#include "base/error.h"
#include "trace/file/format.h"

struct kept_segment;

struct output {
	char *path;
	int fd;
	uint32_t file_id, sequence;
	uint64_t file_bytes;
	bool has_failed;
	struct error failure;
	uint64_t unwritten_calls;

	// The segment under construction. Its facts are put straight into `segment`, before any part.
	byte_list segment;
	size_t fact_end;
	ZSTD_CCtx *matcher, *counter;

	// A flight recorder's file is open only while it is written; at other times segments are kept.
	uint64_t flight_bytes, kept_bytes, overwritten_calls;
	struct kept_segment *oldest, *newest;
	char *dump_path;
};

// On failure there is nothing to close.
bool output_create(struct output *output, const char *path, uint64_t flight_bytes, struct error *err);
// Failure is left in `has_failed`.
void output_close_file(struct output *output);
void output_free(struct output *output);

enum part_nature {
	PART_REPEATS,
	PART_NOISE, // has no repeats worth the search, only bytes that are more common than others
};

// Returns where to put the facts.
byte_list *output_begin(struct output *output);
void output_pack(struct output *output, const void *bytes, size_t size, enum part_nature nature);
void output_commit(struct output *output, enum segment_kind kind, uint64_t calls);
// After a failure, tells the file's header of it.
void output_note_stop(struct output *output, uint64_t lost_calls);

// Between these two, segments go to a new file, which then takes the place of the old one.
void output_begin_dump(struct output *output);
void output_write_kept(struct output *output);
bool output_end_dump(struct output *output, struct error *err);
