// Turns a thread's events into well-nested steps.
//
// Events say nothing of exceptions, longjmp, signals or coroutines; only their frames do. On one stack, a
// call is over once another begins at or above its frame. Which stack a frame is on must be guessed from its
// distance to the open calls. Where that is in doubt the new call nests: a stale call is then closed late, by
// the next event near it or outside it, whereas a live call closed by mistake would lose its exit.
#include <string.h>
#include <sys/param.h>

#include "trace/file/writing.h"

// In units of 8 bytes, as frames are.
enum {
	NEAR = (12 << 10) / 8, // frames this close are on one stack
	FAR = (1 << 20) / 8,   // a callee is no further below its caller
};

enum { KIND_MASK = (1 << EVENT_FUNCTION_SHIFT) - 1, NUMBER_MASK = (1 << EVENT_FUNCTION_BITS) - 1 };
// How many calls of a tail chain an exit may pass over.
enum { MOST_SKIPPED = 64 };
// Events come from another core's cache.
enum { PREFETCH_BYTES = 2048 };
// An untimed call needs a level too.
enum { MOST_OPEN = TRACE_MOST_DEPTH - 1 };

static uint64_t frame_of(uint64_t place)
{
	return place >> EVENT_FUNCTION_BITS;
}

static uint64_t frame_at(const call_list *calls, size_t index)
{
	return frame_of(calls->items[index].place);
}

static void show_up_to(struct writer_stream *stream, size_t count)
{
	struct nesting *nesting = &stream->nesting;
	for (; nesting->shown < count; nesting->shown++) {
		struct open_call *call = &nesting->calls.items[nesting->shown];
		pending_add_step(stream, call->is_counted ? CODE_REOPEN : CODE_CALL, call->function,
				 call->start);
		call->is_counted = true;
	}
}

static bool is_due(const struct writer_stream *stream, size_t index)
{
	return index < stream->writer->most_shown &&
	       stream->time - stream->nesting.calls.items[index].start >= stream->process->least_duration;
}

void nesting_show_due(struct writer_stream *stream)
{
	struct nesting *nesting = &stream->nesting;
	while (nesting->shown < nesting->calls.count && is_due(stream, nesting->shown))
		show_up_to(stream, nesting->shown + 1);
}

static void open_call(struct writer_stream *stream, struct open_call call)
{
	call.start = stream->time;
	vector_push(&stream->nesting.calls, call);
	if (!stream->process->least_duration)
		nesting_show_due(stream);
}

static void close_down_to(struct writer_stream *stream, size_t count, enum step_code code)
{
	struct nesting *nesting = &stream->nesting;
	for (; nesting->calls.count > count; nesting->calls.count--) {
		size_t top = nesting->calls.count - 1;
		if (top >= nesting->shown && !is_due(stream, top))
			continue;
		show_up_to(stream, top + 1);
		pending_add_step(stream, code, 0, stream->time);
		nesting->shown = top;
	}
	while (nesting->stack_count > 1 && nesting->stack_starts[nesting->stack_count - 1] >= count)
		nesting->stack_count--;
}

static call_list unpark(struct nesting *nesting, size_t index)
{
	call_list calls = nesting->parked.items[index];
	vector_remove(&nesting->parked, index);
	return calls;
}

// Closes the calls on the stacks after the first `count`, and remembers them in case the thread comes back.
static void leave_stacks(struct writer_stream *stream, size_t count)
{
	struct nesting *nesting = &stream->nesting;
	while (nesting->stack_count > count) {
		size_t start = nesting->stack_starts[nesting->stack_count - 1], end = nesting->calls.count;
		close_down_to(stream, start, CODE_SWITCHED);
		if (nesting->parked.count == MOST_PARKED_STACKS)
			free(unpark(nesting, 0).items);
		call_list calls = { .count = MIN(end - start, MOST_PARKED_CALLS) };
		calls.items = reallocate(NULL, calls.count, sizeof(*calls.items));
		memcpy(calls.items, &nesting->calls.items[end - calls.count],
		       calls.count * sizeof(*calls.items));
		vector_push(&nesting->parked, calls);
	}
}

static void begin_stack(struct writer_stream *stream)
{
	struct nesting *nesting = &stream->nesting;
	if (nesting->stack_count == MOST_STACKS)
		leave_stacks(stream, 1);
	if (nesting->calls.count)
		nesting->stack_starts[nesting->stack_count++] = (uint32_t)nesting->calls.count;
}

static void resume_stack(struct writer_stream *stream, size_t index)
{
	call_list calls = unpark(&stream->nesting, index);
	begin_stack(stream);
	vector_each(call, &calls)
		open_call(stream, *call);
	vector_free(&calls);
}

// Whether any parked stack fits on top, with one more call.
static bool can_resume(const struct nesting *nesting)
{
	return nesting->calls.count + MOST_PARKED_CALLS < MOST_OPEN;
}

static size_t stack_end(const struct nesting *nesting, size_t stack)
{
	return stack + 1 < nesting->stack_count ? nesting->stack_starts[stack + 1] : nesting->calls.count;
}

// The first of one stack's calls with a frame below `bound`, or `end`.
static size_t first_below(const call_list *calls, size_t start, size_t end, uint64_t bound)
{
	while (start < end) {
		size_t middle = (start + end) / 2;
		if (frame_at(calls, middle) < bound)
			end = middle;
		else
			start = middle + 1;
	}
	return start;
}

// One more than the index of the call that an exit ends, or 0.
static size_t find_call(const call_list *calls, size_t start, size_t end, uint64_t place)
{
	end = first_below(calls, start, end, frame_of(place));
	for (size_t i = end; i > start && end - i < MOST_SKIPPED && frame_at(calls, i - 1) == frame_of(place);
	     i--)
		if (calls->items[i - 1].place == place)
			return i;
	return 0;
}

static bool return_from(struct writer_stream *stream, uint64_t place)
{
	struct nesting *nesting = &stream->nesting;
	for (size_t stack = nesting->stack_count; stack-- > 0;) {
		size_t found = find_call(&nesting->calls, nesting->stack_starts[stack],
					 stack_end(nesting, stack), place);
		if (!found)
			continue;
		leave_stacks(stream, stack + 1);
		close_down_to(stream, found, CODE_UNWOUND);
		close_down_to(stream, found - 1, CODE_RETURN);
		return true;
	}
	return false;
}

static void take_exit(struct writer_stream *stream, uint64_t place)
{
	struct nesting *nesting = &stream->nesting;
	size_t depth = nesting->calls.count;
	if (depth && nesting->calls.items[depth - 1].place == place) {
		close_down_to(stream, depth - 1, CODE_RETURN);
		return;
	}
	if (return_from(stream, place) || !can_resume(nesting))
		return;
	for (size_t i = nesting->parked.count; i-- > 0;) {
		const call_list *calls = &nesting->parked.items[i];
		if (frame_of(place) <= frame_at(calls, 0) && find_call(calls, 0, calls->count, place)) {
			resume_stack(stream, i);
			return_from(stream, place);
			return;
		}
	}
}

// `bound` is the lowest frame that the new call's caller can have.
static bool is_callee(uint64_t bound, uint64_t caller_frame, uint64_t reach)
{
	return caller_frame - bound < reach;
}

// Closes or reopens calls so that a new one belongs on top. False if it is on a stack of its own.
static bool find_caller(struct writer_stream *stream, uint64_t frame, uint64_t bound)
{
	struct nesting *nesting = &stream->nesting;
	const call_list *calls = &nesting->calls;
	if (calls->count && is_callee(bound, frame_at(calls, calls->count - 1), NEAR))
		return true;
	for (size_t stack = nesting->stack_count; stack-- > 0;) {
		size_t start = nesting->stack_starts[stack], end = stack_end(nesting, stack);
		size_t kept = first_below(calls, start, end, bound);
		bool is_here = kept < end ? frame - frame_at(calls, kept) <= NEAR
					  : end > start && is_callee(bound, frame_at(calls, end - 1), NEAR);
		// A tail call shares its frame with its caller, however far below that the abandoned calls
		// are.
		if (!is_here && !(kept > start && frame_at(calls, kept - 1) == frame))
			continue;
		leave_stacks(stream, stack + 1);
		close_down_to(stream, kept, CODE_UNWOUND);
		return kept > start;
	}
	for (size_t i = can_resume(nesting) ? nesting->parked.count : 0; i-- > 0;) {
		const call_list *parked = &nesting->parked.items[i];
		uint64_t innermost = frame_at(parked, parked->count - 1);
		if (is_callee(bound, innermost, NEAR)) {
			resume_stack(stream, i);
			return true;
		}
		if (frame >= innermost && frame <= frame_at(parked, 0))
			free(unpark(nesting, i).items); // the stack has been put to a new use
	}
	return calls->count && is_callee(bound, frame_at(calls, calls->count - 1), FAR);
}

static void add_untimed(struct writer_stream *stream, uint32_t function)
{
	struct nesting *nesting = &stream->nesting;
	if (stream->process->least_duration || nesting->calls.count >= stream->writer->most_shown)
		return;
	open_call(stream, (struct open_call){ .function = function });
	close_down_to(stream, nesting->calls.count - 1, CODE_UNTIMED);
}

static void take_entry(struct writer_stream *stream, uint64_t place, bool is_tail)
{
	struct trace_writer *writer = stream->writer;
	struct writer_names *names = stream->process->names;
	uint32_t number = place & NUMBER_MASK, code = names->codes[number];
	if (!code)
		code = names_describe(names, &writer->functions, number);
	uint32_t function = (code & ~NAME_UNTIMED) - CODE_FIRST_CALL;
	writer->entries++;
	if (writer->options.entries_only) {
		add_untimed(stream, function);
		return;
	}
	bool has_caller = find_caller(stream, frame_of(place), frame_of(place) + !is_tail);
	if (code & NAME_UNTIMED || stream->nesting.calls.count == MOST_OPEN) {
		add_untimed(stream, function);
		return;
	}
	if (!has_caller)
		begin_stack(stream);
	open_call(stream, (struct open_call){ .place = place, .function = function });
}

static struct trace_event read_once(const struct trace_event *event)
{
	return (struct trace_event){ .ticks = __atomic_load_n(&event->ticks, __ATOMIC_RELAXED),
				     .what = __atomic_load_n(&event->what, __ATOMIC_RELAXED) };
}

static void take_event(struct writer_stream *stream, struct trace_event event, uint64_t latest)
{
	unsigned kind = event.what & KIND_MASK;
	if (!kind)
		return;
	stream->time = MAX(stream->time, MIN(event.ticks >> stream->process->shift, latest));
	if (kind == EVENT_EXIT)
		take_exit(stream, event.what >> EVENT_FUNCTION_SHIFT);
	else
		take_entry(stream, event.what >> EVENT_FUNCTION_SHIFT, kind == EVENT_TAIL_ENTRY);
}

// Whether the state is the usual one, which take_plain_events() assumes.
static bool is_plain(const struct writer_stream *stream, uint64_t latest)
{
	const struct nesting *nesting = &stream->nesting;
	return !stream->process->least_duration && nesting->calls.items &&
	       nesting->shown == nesting->calls.count && stream->steps.count &&
	       stream->steps.last == stream->time && stream->time < latest;
}

// Does as take_event() for plain calls and returns that follow each other closely, which nearly all do.
// Returns how many it took. If that is not all, the next is in `other_ret`: it must not be read again.
static __attribute__((noinline)) size_t take_plain_events(struct writer_stream *stream,
							  const struct trace_event *events, size_t count,
							  struct trace_event *other_ret)
{
	struct nesting *nesting = &stream->nesting;
	struct pending_steps *steps = &stream->steps;
	struct open_call *const calls = nesting->calls.items, *next = calls + nesting->calls.count;
	// What is only compared stays in memory, which leaves the registers to the addresses of the stores.
	const volatile struct {
		const struct open_call *bottom, *floor, *ceiling;
		const struct trace_event *end;
	} bounds = {
		.bottom = calls,
		// The first call on a further stack ends that stack with it.
		.floor = calls +
			 (nesting->stack_count > 1 ? nesting->stack_starts[nesting->stack_count - 1] + 1 : 0),
		.ceiling = calls + MIN(nesting->calls.capacity, MIN(stream->writer->most_shown, MOST_OPEN)),
		.end = events + count,
	};
	const uint32_t *name_codes = stream->process->names->codes;
	uint16_t *codes = steps->codes + steps->count;
	uint8_t *deltas = steps->deltas + steps->count;
	const unsigned shift = stream->process->shift;
	uint64_t time = stream->time;
	struct trace_event event = { 0 };
	for (; events != bounds.end; events++) {
		__builtin_prefetch((const void *)((uintptr_t)events + PREFETCH_BYTES));
		event = read_once(events);
		uint64_t place = event.what >> EVENT_FUNCTION_SHIFT, delta = (event.ticks >> shift) - time;
		unsigned kind = event.what & KIND_MASK;
		if (delta >= DELTA_ESCAPE)
			break;
		if (kind == EVENT_EXIT) {
			if (next <= bounds.floor || next[-1].place != place)
				break;
			next--;
			*codes++ = CODE_RETURN;
		} else {
			uint32_t code = name_codes[place & NUMBER_MASK];
			if (!kind || code - 1 >= UINT16_MAX || next >= bounds.ceiling)
				break;
			if (__builtin_expect(next == bounds.bottom, 0)
				    ? nesting->parked.count
				    : !is_callee(frame_of(place) + (kind == EVENT_ENTRY),
						 frame_of(next[-1].place), NEAR))
				break;
			next->place = place;
			next->function = code - CODE_FIRST_CALL;
			next++->is_counted = true;
			*codes++ = (uint16_t)code;
		}
		*deltas++ = (uint8_t)delta;
		time += delta;
	}
	*other_ret = event;
	size_t taken = (size_t)(deltas - steps->deltas) - steps->count;
	size_t depth = (size_t)(next - bounds.bottom), entries = (taken + depth - nesting->calls.count) / 2;
	nesting->shown = nesting->calls.count = depth;
	steps->last = stream->time = time;
	steps->count += taken;
	steps->calls += entries;
	stream->writer->calls += entries;
	stream->writer->entries += entries;
	return taken;
}

// With entries only there is no nesting: each entry is a call and its untimed exit.
static void take_entries(struct writer_stream *stream, const struct trace_event *events, size_t count,
			 uint64_t latest)
{
	struct pending_steps *steps = &stream->steps;
	for (size_t i = 0; i < count; i++) {
		struct trace_event event = read_once(&events[i]);
		unsigned kind = event.what & KIND_MASK;
		uint32_t code =
			stream->process->names->codes[event.what >> EVENT_FUNCTION_SHIFT & NUMBER_MASK] &
			~NAME_UNTIMED;
		uint64_t delta = (event.ticks >> stream->process->shift) - steps->last;
		size_t at = steps->count;
		if (!kind || kind == EVENT_EXIT)
			continue;
		if (!at || at + 2 > steps->capacity || code - 1 >= UINT16_MAX || delta >= DELTA_ESCAPE ||
		    steps->last >= latest) {
			take_event(stream, event, latest);
			continue;
		}
		stream->time = steps->last += delta;
		steps->count += 2;
		steps->calls++;
		stream->writer->calls++;
		stream->writer->entries++;
		memcpy(&steps->codes[at], (uint16_t[]){ (uint16_t)code, CODE_UNTIMED }, 2 * sizeof(uint16_t));
		memcpy(&steps->deltas[at], (uint8_t[]){ (uint8_t)delta, 0 }, 2);
	}
}

void nesting_take(struct writer_stream *stream, const struct trace_event *events, size_t count,
		  uint64_t latest)
{
	if (stream->writer->options.entries_only) {
		take_entries(stream, events, count, latest);
		return;
	}
	for (size_t done = 0; done < count; done++) {
		size_t room = is_plain(stream, latest)
				      ? MIN(count - done, stream->steps.capacity - stream->steps.count)
				      : 0;
		struct trace_event event = { 0 };
		size_t taken = room ? take_plain_events(stream, events + done, room, &event) : 0;
		done += taken;
		if (done == count)
			return;
		take_event(stream, taken < room ? event : read_once(&events[done]), latest);
	}
}

void nesting_clear(struct writer_stream *stream, enum step_code code)
{
	struct nesting *nesting = &stream->nesting;
	close_down_to(stream, 0, code);
	vector_each(calls, &nesting->parked)
		vector_free(calls);
	vector_free(&nesting->parked);
	vector_free(&nesting->calls);
}
