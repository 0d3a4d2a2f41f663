// The output queue: a ring of words that probed threads fill, one handler at a time, and the controller
// empties. Positions count words from the start of the run, and are masked at each use.
//
// A record's first word is its kind, above its length in words. A string is its length in bytes and then its
// bytes, in whole words. A record counts once `written` has passed it, so a killed writer leaves no half.
#pragma once

#include "runtime/context.h"

enum { QUEUE_WORDS = 512 * 1024 };

// Any other kind is a format's offset in the constants. Its values follow: a word for an integer, a word with
// the offset in the constants for a literal string, or a string.
#define RECORD_TEXT 0xffffffffU      // one string
#define RECORD_WARNING 0xfffffffeU   // one string
#define RECORD_COMMAND 0xfffffffdU   // one string
#define RECORD_NEXT_FILE 0xfffffffcU // one empty string

struct output_queue {
	struct script_lock lock; // taken after the script's own lock, and never by the controller
	_Alignas(64) uint64_t written;
	uint64_t finished;   // `written` as it was when a handler last ended
	uint64_t gave_up_at; // 1 + `read` as it was when a writer last gave up waiting for room
	_Alignas(64) uint64_t read;
	_Alignas(64) uint64_t words[QUEUE_WORDS];
};

static inline struct output_queue *queue_of(const struct script_context *context)
{
	return (struct output_queue *)((uint8_t *)context->shared + context->layout->output);
}
