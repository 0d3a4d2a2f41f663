// All that reaches the script's output: the controller's own printing, and the reader's side of the queue.
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/json.h"
#include "base/scoped.h"
#include "base/text.h"
#include "runtime/aggregate.h"
#include "runtime/formatter.h"
#include "runtime/queue.h"
#include "runtime/untrusted.h"
#include "script/host/state.h"

static void note_failure(struct script_host *host)
{
	if (!host->output_errno)
		host->output_errno = errno ? errno : EIO;
}

static void write_to_file(struct sink *sink)
{
	struct script_host *host = sink->owner;
	size_t size = (size_t)(sink->at - sink->start);
	if (fwrite(sink->start, 1, size, host->output) != size)
		note_failure(host);
}

void print_flush(struct script_host *host)
{
	sink_flush(&host->sink);
	if (fflush(host->output) != 0)
		note_failure(host);
}

// Finds a literal with an escape sequence in it that reached printf() through a variable or a function.
// Shorter texts could match the numbers in a descriptor.
static bool equals_a_literal(const struct script_host *host, const char *text)
{
	enum { SHORTEST_SEQUENCE = 3 };
	const uint8_t *start = host->context.constants, *end = start + host->script->program.constants.count;
	size_t length = strlen(text);
	if (length < SHORTEST_SEQUENCE || !strpbrk(text, "\033\r\b\a"))
		return false;
	for (const uint8_t *at = start; (at = memmem(at, (size_t)(end - at), text, length + 1)); at++) {
		if (at == start || !at[-1])
			return true;
	}
	return false;
}

// A copy with names for its tokens, or NULL if it needs none.
static char *with_names(const struct script_host *host, const char *text, size_t *length)
{
	return host->frame_names && memchr(text, TOKEN_MARK, *length)
		       ? frame_names_expand(host->frame_names, text, *length, length)
		       : NULL;
}

// Frees the first copy, which may be NULL.
static char *as_json(char *copy, const char *text, bool is_split)
{
	scoped_memory char *named = copy;
	text = named ?: text;
	return is_split ? json_quoted_lines(text) : json_quoted(text, strlen(text), "");
}

// Names go in first, so that widths and quoting apply to them.
static void write_prepared(struct script_host *host, struct script_context *context,
			   const struct format *format, const int64_t *values, uint64_t foreign)
{
	int64_t named[FORMAT_MOST_VALUES];
	char *copies[FORMAT_MOST_VALUES] = { 0 };
	for (uint32_t i = 0; i < format->value_count; i++) {
		size_t length = format->strings >> i & 1 ? strlen((const char *)values[i]) : 0;
		copies[i] = length ? with_names(host, (const char *)values[i], &length) : NULL;
		if ((format->strings & (format->quoted | format->split)) >> i & 1)
			copies[i] = as_json(copies[i], (const char *)values[i], format->split >> i & 1);
		named[i] = copies[i] ? (int64_t)copies[i] : values[i];
	}
	format_write(context, &host->sink, format, named, foreign);
	for (uint32_t i = 0; i < format->value_count; i++)
		free(copies[i]);
}

static void print_values(struct script_host *host, struct script_context *context,
			 const struct format *format, const int64_t *values)
{
	uint64_t foreign = host->output_is_terminal ? ~format->literals : 0;
	for (uint32_t i = 0; foreign && i < format->value_count; i++) {
		if ((foreign & format->strings) >> i & 1 && equals_a_literal(host, (const char *)values[i]))
			foreign &= ~((uint64_t)1 << i);
	}
	if (host->frame_names || format->quoted | format->split)
		write_prepared(host, context, format, values, foreign);
	else
		format_write(context, &host->sink, format, values, foreign);
}

static int64_t print_format(struct script_context *context, const struct format *format,
			    const int64_t *values)
{
	if (!format->reads_memory || format_check_memory(context, format, values))
		print_values(host_of(context), context, format, values);
	return 0;
}

static int64_t print_histogram(struct script_context *context, const struct aggregate *aggregate,
			       const struct aggregate_shape *shape, int64_t histogram)
{
	histogram_write(&host_of(context)->sink, aggregate, shape, histogram);
	return 0;
}

static int64_t print_warning(struct script_context *context, const char *text)
{
	print_flush(host_of(context));
	size_t size = strlen(text);
	scoped_memory char *named = with_names(host_of(context), text, &size);
	text = named ? named : text;
	scoped_memory char *shown = isatty(STDERR_FILENO) ? text_printable(text, "\n\t") : text_copy(text);
	size_t length = strlen(shown);
	fprintf(stderr, "WARNING: %s%s", shown, length && shown[length - 1] == '\n' ? "" : "\n");
	return 0;
}

static int64_t pass_order(struct script_context *context, const char *text, int64_t order)
{
	struct script_host *host = host_of(context);
	print_flush(host);
	if (host->take_order)
		host->take_order(host->order_user, (enum script_order)order, text);
	return 0;
}

void script_host_take_orders(struct script_host *host, order_taker *taker, void *user)
{
	host->take_order = taker;
	host->order_user = user;
}

void print_start(struct script_host *host, FILE *output)
{
	char *buffer = host->sink_buffer;
	host->output = output;
	host->output_is_terminal = isatty(fileno(output));
	host->sink = (struct sink){ buffer, buffer, buffer + sizeof(host->sink_buffer), write_to_file, host };
	host->runtime[RUNTIME_PRINTF] = AS_RUNTIME_FUNCTION(print_format);
	host->runtime[RUNTIME_HISTOGRAM_PRINT] = AS_RUNTIME_FUNCTION(print_histogram);
	host->runtime[RUNTIME_ORDER] = AS_RUNTIME_FUNCTION(pass_order);
	host->runtime[RUNTIME_WARN] = AS_RUNTIME_FUNCTION(print_warning);
}

// The unread words of a record's private copy.
struct reader {
	uint64_t *at, *end;
};

// Moves the bytes over their length, which makes room for a NUL. NULL if the record is too short.
static const char *read_string(struct reader *reader, size_t *length)
{
	if (reader->at == reader->end || *reader->at > 8 * (uint64_t)(reader->end - reader->at - 1))
		return NULL;
	*length = *reader->at;
	char *text = memmove(reader->at, reader->at + 1, *length);
	text[*length] = '\0';
	reader->at += 1 + whole_words(*length) / 8;
	return text;
}

// NULL unless a text starts at that offset and ends within the constants.
static const char *constant_text(const struct script_host *host, uint64_t offset)
{
	size_t size = host->script->program.constants.count;
	const char *constants = (const char *)host->context.constants;
	return offset < size && memchr(constants + offset, 0, size - offset) ? constants + offset : NULL;
}

static bool print_format_record(struct script_host *host, uint32_t offset, struct reader *reader)
{
	if (offset % 8 || !constant_text(host, offset + sizeof(struct format)))
		return false;
	const struct format *format = (const struct format *)(host->context.constants + offset);
	if (format->value_count > FORMAT_MOST_VALUES)
		return false;
	int64_t values[FORMAT_MOST_VALUES];
	for (uint32_t i = 0; i < format->value_count; i++) {
		size_t length;
		if (reader->at == reader->end)
			return false;
		if (!(format->strings >> i & 1)) {
			values[i] = (int64_t)*reader->at++;
			continue;
		}
		values[i] = (int64_t)(format->literals >> i & 1 ? constant_text(host, *reader->at++)
								: read_string(reader, &length));
		if (!values[i])
			return false;
	}
	// A forged record may raise an error, which is none of the script's.
	print_values(host, &host->context, format, values);
	host->context.failed = 0;
	return true;
}

// False if the record makes no sense.
static bool print_record(struct script_host *host, uint32_t kind, struct reader *reader)
{
	if (kind < RECORD_NEXT_FILE)
		return print_format_record(host, kind, reader);
	size_t length;
	const char *text = read_string(reader, &length);
	if (!text)
		return false;
	scoped_memory char *named = with_names(host, text, &length);
	text = named ? named : text;
	if (kind == RECORD_WARNING)
		print_warning(&host->context, text);
	else if (kind != RECORD_TEXT)
		pass_order(&host->context, text, kind == RECORD_COMMAND ? ORDER_COMMAND : ORDER_NEXT_FILE);
	else if (host->output_is_terminal)
		sink_harmless(&host->sink, text, length);
	else
		sink_bytes(&host->sink, text, length);
	return true;
}

// Prints the next record, which must lie within `available` words, and returns its length; or 0.
static uint64_t print_next(struct script_host *host, struct output_queue *queue, uint64_t available)
{
	uint64_t first = READ_ONCE(queue->words[host->queue_read % QUEUE_WORDS]), words = (uint32_t)first;
	if (!words || words > available)
		return 0;
	uint64_t *copy = vector_reserve(&host->record, words);
	for (uint64_t i = 1; i < words; i++)
		copy[i] = READ_ONCE(queue->words[(host->queue_read + i) % QUEUE_WORDS]);
	struct reader reader = { copy + 1, copy + words };
	return print_record(host, (uint32_t)(first >> 32), &reader) ? words : 0;
}

void print_queued(struct script_host *host)
{
	// Writers read `read` at every record, so changing it as often would slow them.
	enum { REPORTED_WORDS = 128 };
	struct output_queue *queue = queue_of(&host->context);
	uint64_t end = host->frozen ? READ_ONCE(queue->written) : READ_ONCE(queue->finished);
	uint64_t reported = host->queue_read;
	while (host->queue_read != end) {
		uint64_t available = end - host->queue_read;
		uint64_t words = available <= QUEUE_WORDS ? print_next(host, queue, available) : 0;
		if (!words)
			count_loss(host->context.shared, LOSS_OUTPUT);
		host->queue_read += words ? words : available;
		if (host->queue_read - reported >= REPORTED_WORDS || host->queue_read == end) {
			reported = host->queue_read;
			PUBLISH(queue->read, reported);
		}
	}
}
