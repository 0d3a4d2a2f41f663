// Printing in a probed process: the writer's side of the output queue.
#include "runtime/aggregate.h"
#include "runtime/calls.h"
#include "runtime/formatter.h"
#include "runtime/lock.h"
#include "runtime/queue.h"

_Static_assert(1 + FORMAT_MOST_VALUES * (1 + STRING_MOST_BYTES / 8) <= QUEUE_WORDS, "any record fits");

struct writer {
	struct output_queue *queue;
	uint64_t position;
};

static void put_word(struct writer *writer, uint64_t word)
{
	writer->queue->words[writer->position++ % QUEUE_WORDS] = word;
}

static uint64_t string_words(size_t length)
{
	return 1 + whole_words(length) / 8;
}

static void put_string(struct writer *writer, const char *bytes, size_t length)
{
	put_word(writer, length);
	uint64_t word = 0;
	for (; length >= sizeof(word); bytes += sizeof(word), length -= sizeof(word)) {
		__builtin_memcpy(&word, bytes, sizeof(word));
		put_word(writer, word);
	}
	if (!length)
		return;
	for (word = 0; length > 0; length--)
		word = word << 8 | (unsigned char)bytes[length - 1];
	put_word(writer, word);
}

// Waits until the queue has room up to `end`, for as long as the controller keeps reading.
static bool await_room(struct script_context *context, struct output_queue *queue, uint64_t end)
{
	// The controller keeps a handler's output in one piece, which it cannot if that fills the queue.
	if (end - queue->finished > QUEUE_WORDS)
		PUBLISH(queue->finished, queue->written);
	struct patience patience = { 0 };
	uint64_t watched = 0;
	for (unsigned round = 0;; round++) {
		uint64_t read = READ_ONCE(queue->read);
		if (end - read <= QUEUE_WORDS)
			return true;
		if (queue->gave_up_at == read + 1)
			return false;
		if (round == 0 || read != watched) {
			host_ring_output(context);
			patience.waited = 0;
			watched = read;
		}
		if (patience_spend(&patience, host_clock(context)) > OUTPUT_PATIENCE_NS) {
			queue->gave_up_at = read + 1;
			return false;
		}
		if (!pause_for_output(context, round))
			return false;
	}
}

static bool take_queue(struct script_context *context, struct output_queue *queue)
{
	return lock_holder(&queue->lock) == context->lock_name || lock_try(context, &queue->lock) ||
	       lock_wait(context, &queue->lock);
}

// Starts a record that has `words` after its first. Counts the loss if it cannot.
static bool begin_record(struct script_context *context, struct writer *writer, uint32_t kind, uint64_t words)
{
	struct output_queue *queue = queue_of(context);
	if (take_queue(context, queue)) {
		*writer = (struct writer){ queue, READ_ONCE(queue->written) };
		uint64_t read = READ_ONCE(queue->read), end = writer->position + 1 + words;
		if (writer->position - read <= QUEUE_WORDS / 2 && end - read > QUEUE_WORDS / 2)
			host_ring_output(context);
		if (end - read <= QUEUE_WORDS || await_room(context, queue, end)) {
			put_word(writer, (uint64_t)kind << 32 | (1 + words));
			return true;
		}
	}
	count_loss(context->shared, LOSS_OUTPUT);
	return false;
}

static void end_record(struct writer *writer)
{
	PUBLISH(writer->queue->written, writer->position);
}

static void queue_string(struct script_context *context, uint32_t kind, const char *bytes, size_t length)
{
	struct writer writer;
	if (!begin_record(context, &writer, kind, string_words(length)))
		return;
	put_string(&writer, bytes, length);
	end_record(&writer);
}

static void queue_text(struct sink *sink)
{
	queue_string(sink->owner, RECORD_TEXT, sink->start, (size_t)(sink->at - sink->start));
}

enum { TEXT_BUFFER_BYTES = 512 };

static struct sink sink_for_queue(struct script_context *context, char buffer[TEXT_BUFFER_BYTES])
{
	return (struct sink){ buffer, buffer, buffer + TEXT_BUFFER_BYTES, queue_text, context };
}

// The controller cannot read the program's memory, so these formats are followed here.
static __attribute__((noinline)) int64_t print_with_memory(struct script_context *context,
							   const struct format *format, const int64_t *values)
{
	char buffer[TEXT_BUFFER_BYTES];
	struct sink sink = sink_for_queue(context, buffer);
	if (format_check_memory(context, format, values) && format_write(context, &sink, format, values, 0))
		sink_flush(&sink);
	return 0;
}

int64_t runtime_printf(struct script_context *context, const struct format *format, const int64_t *values)
{
	if (format->reads_memory)
		return print_with_memory(context, format, values);
	uint64_t copied = format->strings & ~format->literals, words = format->value_count;
	uint16_t lengths[FORMAT_MOST_VALUES];
	for (uint64_t rest = copied; rest; rest &= rest - 1) {
		int i = __builtin_ctzll(rest);
		lengths[i] = (uint16_t)bounded_length((const char *)values[i], STRING_MOST_BYTES);
		words += string_words(lengths[i]) - 1;
	}
	struct writer writer;
	if (!begin_record(context, &writer, (uint32_t)((const uint8_t *)format - context->constants), words))
		return 0;
	for (uint32_t i = 0; i < format->value_count; i++) {
		if (copied >> i & 1)
			put_string(&writer, (const char *)values[i], lengths[i]);
		else if (format->strings >> i & 1)
			put_word(&writer, (uint64_t)values[i] - (uint64_t)context->constants);
		else
			put_word(&writer, (uint64_t)values[i]);
	}
	end_record(&writer);
	return 0;
}

int64_t runtime_histogram_print(struct script_context *context, const struct aggregate *aggregate,
				const struct aggregate_shape *shape, int64_t histogram)
{
	char buffer[TEXT_BUFFER_BYTES];
	struct sink sink = sink_for_queue(context, buffer);
	histogram_write(&sink, aggregate, shape, histogram);
	sink_flush(&sink);
	return 0;
}

int64_t runtime_warn(struct script_context *context, const char *text)
{
	queue_string(context, RECORD_WARNING, text, bounded_length(text, STRING_MOST_BYTES));
	return 0;
}

int64_t runtime_order(struct script_context *context, const char *text, int64_t order)
{
	queue_string(context, order == ORDER_COMMAND ? RECORD_COMMAND : RECORD_NEXT_FILE, text,
		     bounded_length(text, STRING_MOST_BYTES));
	return 0;
}

int64_t runtime_output_end(struct script_context *context)
{
	struct output_queue *queue = queue_of(context);
	if (lock_holder(&queue->lock) == context->lock_name) {
		PUBLISH(queue->finished, queue->written);
		PUBLISH(queue->lock.owner, 0);
	}
	return 0;
}
