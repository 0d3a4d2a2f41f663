// Everything that lowered code can ask of the runtime (IR_RUNTIME).
//
// Each function takes the context and at most five 64-bit arguments. Where no result is named it returns 0.
//
// Errors. A call marked RAISES may set the context's `failed` and `message`, and then returns 0; no other
// call does. The runtime never writes `place`: lowered code does, on its way to the catch. While `failed` is
// set, only CATCH, ABORT and OUTPUT_END may be called.
//
// Strings. A `const char *` is private and ends in NUL; only the source of STRING_COPY and the state of
// TOKENIZE may be shared. A call that starts with `to, capacity` writes at most `capacity` bytes there, the
// NUL included, cuts the rest silently and returns `to`. A capacity is from 1 to STRING_MOST_BYTES. Unless
// the call says otherwise, `to` does not overlap its other arguments.
//
// Descriptors lie in the constants at multiples of 8; see descriptors.h and format.h.
#pragma once

#include "runtime/context.h"
#include "runtime/descriptors.h"
#include "runtime/format.h"

#define RUNTIME_CALLS(X)                                      \
	X(LOCK, runtime_lock)                                 \
	X(STOPPED, runtime_stopped)                           \
	X(CLOCK, runtime_clock)                               \
	X(EXIT, runtime_exit)                                 \
	X(RAISE, runtime_raise)                               \
	X(BAD_ADDRESS, runtime_bad_address)                   \
	X(CATCH, runtime_catch)                               \
	X(ABORT, runtime_abort)                               \
	X(FACT, runtime_fact)                                 \
	X(EXECNAME, runtime_execname)                         \
	X(SITE_TEXT, runtime_site_text)                       \
	X(USER_STRING, runtime_user_string)                   \
	X(USER_INTEGER, runtime_user_integer)                 \
	X(SHOW, runtime_show)                                 \
	X(FLOAT_TO_DOUBLE, runtime_float_to_double)           \
	X(X87_TO_DOUBLE, runtime_x87_to_double)               \
	X(STRING_TO_DOUBLE, runtime_string_to_double)         \
	X(FLOATING, runtime_floating)                         \
	X(UNWIND, runtime_unwind)                             \
	X(IS_CALLED, runtime_is_called)                       \
	X(FRAME_AT, runtime_frame_at)                         \
	X(NAME_TOKEN, runtime_name_token)                     \
	X(NAME, runtime_name)                                 \
	X(STRING_COPY, runtime_string_copy)                   \
	X(STRING_JOIN, runtime_string_join)                   \
	X(STRING_COMPARE, runtime_string_compare)             \
	X(STRLEN, runtime_strlen)                             \
	X(SUBSTR, runtime_substr)                             \
	X(STRINGAT, runtime_stringat)                         \
	X(STRPOS, runtime_strpos)                             \
	X(ISINSTR, runtime_isinstr)                           \
	X(STRTOL, runtime_strtol)                             \
	X(TOKENIZE, runtime_tokenize)                         \
	X(STR_REPLACE, runtime_str_replace)                   \
	X(TEXT_STR, runtime_text_str)                         \
	X(CTIME, runtime_ctime)                               \
	X(REGEX_MATCH, runtime_regex_match)                   \
	X(REGEX_GROUPS, runtime_regex_groups)                 \
	X(REGEX_GROUP, runtime_regex_group)                   \
	X(ARRAY_FIND, runtime_array_find)                     \
	X(ARRAY_INSERT, runtime_array_insert)                 \
	X(ARRAY_FIND_INTEGER, runtime_array_find_integer)     \
	X(ARRAY_INSERT_INTEGER, runtime_array_insert_integer) \
	X(ARRAY_CONTAINS, runtime_array_contains)             \
	X(ARRAY_DELETE, runtime_array_delete)                 \
	X(ARRAY_CLEAR, runtime_array_clear)                   \
	X(ARRAY_SNAPSHOT, runtime_array_snapshot)             \
	X(ARRAY_ROW, runtime_array_row)                       \
	X(AGGREGATE_ADD, runtime_aggregate_add)               \
	X(AGGREGATE_READ, runtime_aggregate_read)             \
	X(AGGREGATE_CLEAR, runtime_aggregate_clear)           \
	X(HISTOGRAM_BUCKET, runtime_histogram_bucket)         \
	X(HISTOGRAM_PRINT, runtime_histogram_print)           \
	X(HISTOGRAM_SPRINT, runtime_histogram_sprint)         \
	X(PRINTF, runtime_printf)                             \
	X(SPRINTF, runtime_sprintf)                           \
	X(ORDER, runtime_order)                               \
	X(SIGNAL, runtime_signal)                             \
	X(WATCH, runtime_watch)                               \
	X(WARN, runtime_warn)                                 \
	X(OUTPUT_END, runtime_output_end)

enum runtime_call {
#define X(name, function) RUNTIME_##name,
	RUNTIME_CALLS(X)
#undef X
		RUNTIME_CALL_COUNT
};

// The context's `scratch`.
enum {
	// 1 (IR_HANDLER_STOPPED) from EXIT or ABORT until STOPPED, otherwise 0: what a handler returns.
	SCRATCH_STOPPED,
	SCRATCH_ABORTED,  // 1 from ABORT until STOPPED
	SCRATCH_STANDING, // for UNWIND: an `enum standing`, set by lowered code
	SCRATCH_LOWERED,  // this one and the rest belong to lowered code
};

// --- The run ---

// Waits for the lock at `index` in the globals. Returns 1 with it held; or 0, if the run has ended or,
// counting the loss, if it gave up.
int64_t runtime_lock(struct script_context *context, int64_t index);
// For whoever called a handler that returned IR_HANDLER_STOPPED.
int64_t runtime_stopped(struct script_context *context);
// Nanoseconds since the epoch.
int64_t runtime_clock(struct script_context *context);
// exit(): moves the run to RUN_EXITED. The handler goes on to its end.
int64_t runtime_exit(struct script_context *context);
// RAISES, always: error("message"), and the errors that lowered code finds itself.
int64_t runtime_raise(struct script_context *context, const char *message);
// RAISES, always, naming the address: for the fault label of IR_PEEK.
int64_t runtime_bad_address(struct script_context *context, uint64_t address);
// Clears `failed` and copies the message. With a capacity of 0 it only clears.
int64_t runtime_catch(struct script_context *context, char *to, int64_t capacity);
// Nothing caught the error: records `message` and `place`, moves the run to RUN_FAILED, clears `failed` and
// does OUTPUT_END. Returns IR_HANDLER_STOPPED, which the handler must return at once.
int64_t runtime_abort(struct script_context *context);

// --- The probed program ---

// The value of an `enum host_fact`, or -1. pid(), tid() and target() are plain loads.
int64_t runtime_fact(struct script_context *context, int64_t fact);
int64_t runtime_execname(struct script_context *context, char *to, int64_t capacity);
// RAISES if the signal cannot be sent to this thread. Each side has its own.
int64_t runtime_signal(struct script_context *context, int64_t number);
// An `enum watch_call` of protocol/triggers.h. Each side has its own.
int64_t runtime_watch(struct script_context *context, int64_t call, uint64_t a, uint64_t b, uint64_t c);

enum site_text { SITE_POINT, SITE_FUNCTION, SITE_MODULE };
// pp(), ppfunc() or the module's path, for a number from IR_SITE; "" for a number that is no site's.
int64_t runtime_site_text(struct script_context *context, char *to, int64_t capacity, int64_t site,
			  int64_t which);
// RAISES on a bad address, leaving "". Reads at most `most` characters; none if that is negative.
int64_t runtime_user_string(struct script_context *context, char *to, int64_t capacity, uint64_t address,
			    int64_t most);
// RAISES on a bad address. IR_PEEK for code that may also run in the controller, where every address is
// bad. The width is 1, 2, 4 or 8.
int64_t runtime_user_integer(struct script_context *context, uint64_t address, int64_t width,
			     int64_t is_signed);

struct shown;
// Appends to the string at `to`; see show.h. A string that is cut ends in "...".
int64_t runtime_show(struct script_context *context, char *to, int64_t capacity, const struct shown *shown,
		     int64_t value);
// The bits of the double nearest to a float, and to a long double whose sign and exponent are in `top`.
int64_t runtime_float_to_double(struct script_context *context, uint64_t bits);
int64_t runtime_x87_to_double(struct script_context *context, uint64_t mantissa, uint64_t top);
// RAISES unless the whole text is a decimal number, "inf" or "nan".
int64_t runtime_string_to_double(struct script_context *context, const char *text);

enum floating_operation {
	FLOATING_ADD,
	FLOATING_SUBTRACT,
	FLOATING_MULTIPLY,
	FLOATING_DIVIDE,
	FLOATING_REMAINDER,
	FLOATING_SQUARE_ROOT,  // of a, with b 0
	FLOATING_FROM_INTEGER, // likewise
};
// On the bits of doubles. Every result that is not a number is the positive quiet one.
int64_t runtime_floating(struct script_context *context, uint64_t a, uint64_t b, int64_t operation);

// --- Backtraces; see protocol/backtrace.h ---

// Where the program is. At a return, a backtrace starts in the caller.
enum standing { STANDS_AT_ENTRY, STANDS_AT_RETURN, STANDS_WITHIN };
// The library's stacks.stp uses these numbers.
enum unwind_result { UNWIND_TO_ID, UNWIND_TO_ADDRESS, UNWIND_TO_FRAME };

// The token for a frame or a stack's id. The style's first letter is an `enum token_style`.
int64_t runtime_name_token(struct script_context *context, char *to, int64_t capacity, const char *style,
			   uint64_t number);

// Each side provides the next four.

// From the program's registers: the stack's id, or the address or frame at `level`. 0 if there is none.
int64_t runtime_unwind(struct script_context *context, uint64_t sp, uint64_t bp, uint64_t bx, int64_t wanted,
		       int64_t level);
// Whether `.caller` or `.within` holds, for a number from IR_SITE; see protocol/callers.h.
int64_t runtime_is_called(struct script_context *context, uint64_t sp, uint64_t bp, uint64_t bx, int64_t test,
			  uint64_t site);
int64_t runtime_frame_at(struct script_context *context, uint64_t address, int64_t is_return);
// NAME_TOKEN, except that the controller gives a frame's name at once.
int64_t runtime_name(struct script_context *context, char *to, int64_t capacity, const char *style,
		     uint64_t number);

// --- Strings ---

// Reads at most capacity - 1 bytes, so this is also how a string enters or leaves the globals, where it takes
// `capacity` bytes. `to` may be `from`.
int64_t runtime_string_copy(struct script_context *context, char *to, int64_t capacity, const char *from);
// left . right. `to` may be either or both.
int64_t runtime_string_join(struct script_context *context, char *to, int64_t capacity, const char *left,
			    const char *right);
// -1, 0 or 1, by unsigned bytes.
int64_t runtime_string_compare(struct script_context *context, const char *left, const char *right);
int64_t runtime_strlen(struct script_context *context, const char *text);
// "" if `start` is outside the text or `length` is not positive. `to` may be `text`.
int64_t runtime_substr(struct script_context *context, char *to, int64_t capacity, const char *text,
		       int64_t start, int64_t length);
// RAISES if the position is outside the text. The byte there, from 1 to 255.
int64_t runtime_stringat(struct script_context *context, const char *text, int64_t position);
// Where `part` first occurs, or -1.
int64_t runtime_strpos(struct script_context *context, const char *text, const char *part);
// 1 if `part` occurs, or 0.
int64_t runtime_isinstr(struct script_context *context, const char *text, const char *part);
// An optional '-' and the digits after it, wrapping. Base 16 allows "0x"; base 0 goes by the prefix as C
// does; other bases outside 2 to 36 give 0.
int64_t runtime_strtol(struct script_context *context, const char *text, int64_t base);
// The next token that is not empty, or "". An `input` other than "" starts afresh. `state` is
// tokenize_state_bytes(capacity) bytes at a multiple of 8, in a frame or the globals; at first its first
// 16 bytes are zero.
int64_t runtime_tokenize(struct script_context *context, char *to, int64_t capacity, const char *input,
			 const char *delimiters, void *state);
// Replaces every `search`; an empty one matches nowhere.
int64_t runtime_str_replace(struct script_context *context, char *to, int64_t capacity, const char *text,
			    const char *search, const char *replacement);
// text_str(), text_strn() and string_quoted(): writes quotes, backslashes and unprintable bytes as C escapes.
// If `most` is positive the result has at most that many characters. If `quoted`, it is in double quotes,
// with "..." after them if it was cut.
int64_t runtime_text_str(struct script_context *context, char *to, int64_t capacity, const char *text,
			 int64_t most, int64_t quoted);
// "Wed Jun 30 21:49:08 1993", in UTC. Seconds that do not fit in 32 signed bits give a phrase that says so.
int64_t runtime_ctime(struct script_context *context, char *to, int64_t capacity, int64_t seconds);

struct regex;
struct regex_match;
// 1 or 0, with the groups left in `match`. `work` is regex_work_bytes(); see regex.h.
int64_t runtime_regex_match(struct script_context *context, const char *text, int64_t capacity,
			    const struct regex *regex, uint16_t *work, struct regex_match *match);
// ngroups() and matched(). Both RAISE unless the last match succeeded.
int64_t runtime_regex_groups(struct script_context *context, const struct regex_match *match);
int64_t runtime_regex_group(struct script_context *context, char *to, int64_t capacity, int64_t group,
			    const struct regex_match *match);

// --- Arrays ---
//
// `keys` is one 64-bit word for each key: an integer, or a `const char *`. In a slice, bit i of `given` says
// that key i must match, and the other words are not read. A value's address is in the globals: an integer,
// a string for STRING_COPY, or an aggregate. It means that row until a row is deleted or inserted.

// The value's address, or 0 if there is no such row.
int64_t runtime_array_find(struct script_context *context, const struct array *array, const int64_t *keys);
// RAISES if the array is full and does not wrap. The value's address; a new one is 0, "" or empty.
int64_t runtime_array_insert(struct script_context *context, const struct array *array, const int64_t *keys);
// The same two, faster, for an array whose only key is an integer.
int64_t runtime_array_find_integer(struct script_context *context, const struct array *array, int64_t key);
int64_t runtime_array_insert_integer(struct script_context *context, const struct array *array, int64_t key);
// 1 if the slice has a row, or 0.
int64_t runtime_array_contains(struct script_context *context, const struct array *array, const int64_t *keys,
			       int64_t given);
// Deletes the slice; in constant time if every key is given.
int64_t runtime_array_delete(struct script_context *context, const struct array *array, const int64_t *keys,
			     int64_t given);
int64_t runtime_array_clear(struct script_context *context, const struct array *array);
// Starts a foreach. Fills `snapshot`, array_snapshot_bytes() of the frame, and returns the number of rows to
// visit: at most `limit`, which is INT64_MAX for none. Rows that sort alike stay in order of insertion.
int64_t runtime_array_snapshot(struct script_context *context, const struct array *array,
			       const struct row_selection *selection, const int64_t *keys, uint64_t *snapshot,
			       int64_t limit);
// The address of the row at `position` of those. Its keys are at the array's `key_offsets`, and its value at
// `value_offset`; strings among them are for STRING_COPY.
int64_t runtime_array_row(struct script_context *context, const struct array *array, const uint64_t *snapshot,
			  int64_t position);

// --- Aggregates ---
//
// An aggregate is aggregate_bytes(shape) bytes in the globals, in a row or in the shard. Calls that only read
// take 0, as ARRAY_FIND gives it, for an empty one. `histogram` is HISTOGRAM_LOG or an index in the shape's
// `linear`, and the shape has that histogram.

// <<<, for any shape. IR_SHARD_SAMPLE does the same for a shape with no linear histogram and no variance.
int64_t runtime_aggregate_add(struct script_context *context, struct aggregate *aggregate,
			      const struct aggregate_shape *shape, int64_t sample);
// An `enum aggregate_operator`. RAISES "empty aggregate" for any but the count and the sum. The variance is
// the sample variance, exact and then rounded down, so @variance's second argument has nothing to improve.
int64_t runtime_aggregate_read(struct script_context *context, const struct aggregate *aggregate,
			       const struct aggregate_shape *shape, int64_t operation);
int64_t runtime_aggregate_clear(struct script_context *context, struct aggregate *aggregate,
				const struct aggregate_shape *shape);
// RAISES unless 0 <= bucket < histogram_buckets(). The count in that bucket.
int64_t runtime_histogram_bucket(struct script_context *context, const struct aggregate *aggregate,
				 const struct aggregate_shape *shape, int64_t histogram, int64_t bucket);
// PRINTS the table, with the blank line that ends it.
int64_t runtime_histogram_print(struct script_context *context, const struct aggregate *aggregate,
				const struct aggregate_shape *shape, int64_t histogram);
int64_t runtime_histogram_sprint(struct script_context *context, char *to, int64_t capacity,
				 const struct aggregate *aggregate, const struct aggregate_shape *shape,
				 int64_t histogram);

// --- Output ---
//
// `values` is one 64-bit word for each of the format's values: an integer, or a `const char *`. print(),
// println(), printd(), log() and their kin are formats that the compiler makes up.

// PRINTS. RAISES, printing nothing, only if the format `reads_memory` and an address is bad.
int64_t runtime_printf(struct script_context *context, const struct format *format, const int64_t *values);
// RAISES likewise.
int64_t runtime_sprintf(struct script_context *context, char *to, int64_t capacity,
			const struct format *format, const int64_t *values);
// PRINTS "WARNING: ", the text and a newline, on Stylet's standard error.
int64_t runtime_warn(struct script_context *context, const char *text);
// PRINTS nothing, but hands the controller an `enum script_order` at this place in the output.
int64_t runtime_order(struct script_context *context, const char *text, int64_t order);
// The first call that PRINTS takes the output queue, so that a handler's output stays in one piece. A handler
// that may have printed, itself or in a function, MUST call this before it returns. Harmless otherwise.
int64_t runtime_output_end(struct script_context *context);
