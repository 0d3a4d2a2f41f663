#include "runtime/show.h"

#include "runtime/calls.h"
#include "runtime/floating.h"
#include "runtime/untrusted.h"

enum { CHUNK_BYTES = 64, CLOSING_BYTES = sizeof("\"...") - 1 };

static void put_hex(struct sink *sink, uint64_t value)
{
	sink_text(sink, "0x");
	sink_number(sink, value, 16, 0, ' ');
}

static void put_signed(struct sink *sink, int64_t value)
{
	if (value < 0)
		sink_byte(sink, '-');
	sink_number(sink, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, 0, ' ');
}

static void put_character(struct sink *sink, unsigned char byte)
{
	char escape[ESCAPE_MOST] = "\\'";
	sink_byte(sink, '\'');
	sink_bytes(sink, escape, byte == '\'' ? 2 : write_escape(escape, byte));
	sink_byte(sink, '\'');
}

// False if they do not all fit in `room`.
static bool put_escaped(struct sink *sink, const char *bytes, int64_t count, int64_t *room)
{
	for (int64_t i = 0; i < count; i++) {
		char escape[ESCAPE_MOST];
		size_t size = write_escape(escape, (unsigned char)bytes[i]);
		if ((*room -= (int64_t)size) < 0)
			return false;
		sink_bytes(sink, escape, size);
	}
	return true;
}

static void put_string(struct script_context *context, struct sink *sink, const struct shown *shown,
		       uint64_t address)
{
	int64_t left = sink->end - sink->at - 2 - CLOSING_BYTES, room = left - shown->reserved;
	if (room < left / 2)
		room = left / 2;
	bool is_whole = true;
	for (uint64_t done = 0; is_whole && done < shown->count; done += CHUNK_BYTES) {
		char chunk[CHUNK_BYTES];
		size_t size = shown->count - done < CHUNK_BYTES ? shown->count - done : CHUNK_BYTES;
		int64_t length = address ? host_read_string(context, chunk, address + done, size) : -1;
		if (length < 0 && !done) {
			put_hex(sink, address);
			return;
		}
		if (!done)
			sink_byte(sink, '"');
		is_whole = length >= 0 && put_escaped(sink, chunk, length, &room);
		if (length < CHUNK_BYTES)
			break;
	}
	sink_text(sink, is_whole ? "\"" : "\"...");
}

static void put_name(struct sink *sink, const char *names, uint32_t count, int64_t value)
{
	for (uint32_t i = 0; i < count; i++) {
		int64_t named;
		__builtin_memcpy(&named, names, sizeof(named));
		names += sizeof(named);
		if (named == value) {
			sink_text(sink, names);
			return;
		}
		names += bounded_length(names, INT64_MAX) + 1;
	}
	put_signed(sink, value);
}

int64_t runtime_show(struct script_context *context, char *to, int64_t capacity, const struct shown *shown,
		     int64_t value)
{
	// The place of the NUL takes a character too, which tells a text that is cut from one that just fits.
	struct sink sink = { .start = to,
			     .at = to + bounded_length(to, (size_t)capacity),
			     .end = to + capacity };
	const char *text = (const char *)(shown + 1);
	sink_text(&sink, text);
	switch (shown->style) {
	case SHOW_SIGNED:
		put_signed(&sink, value);
		break;
	case SHOW_UNSIGNED:
		sink_number(&sink, (uint64_t)value, 10, 0, ' ');
		break;
	case SHOW_HEX:
		put_hex(&sink, (uint64_t)value);
		break;
	case SHOW_LOW_HALF:
		sink_number(&sink, (uint64_t)value, 16, 16, '0');
		break;
	case SHOW_CHARACTER:
		put_character(&sink, (unsigned char)value);
		break;
	case SHOW_FLOAT:
	case SHOW_DOUBLE:
		sink_shortest(&sink, (uint64_t)value, shown->style == SHOW_FLOAT);
		break;
	case SHOW_STRING:
		put_string(context, &sink, shown, (uint64_t)value);
		break;
	case SHOW_NAME:
		put_name(&sink, text + bounded_length(text, INT64_MAX) + 1, shown->count, value);
		break;
	default:
		break;
	}
	if (sink.at == sink.end) {
		sink.at--;
		for (int64_t back = 1; back <= 3 && back < capacity; back++)
			sink.at[-back] = '.';
	}
	return sink_end_string(&sink);
}
