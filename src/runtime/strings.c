// The string functions of the language.
#include "runtime/calls.h"
#include "runtime/raise.h"
#include "runtime/sink.h"
#include "runtime/untrusted.h"

static size_t length_of(const char *text)
{
	return bounded_length(text, INT64_MAX);
}

// Copies forwards, so `to` may lie at or before `from`.
static int64_t copy_at_most(char *to, const char *from, int64_t most)
{
	int64_t length = 0;
	for (; length < most && from[length]; length++)
		to[length] = from[length];
	to[length] = '\0';
	return (int64_t)to;
}

int64_t runtime_string_copy(UNUSED struct script_context *context, char *to, int64_t capacity,
			    const char *from)
{
	return copy_at_most(to, from, capacity - 1);
}

int64_t runtime_string_join(UNUSED struct script_context *context, char *to, int64_t capacity,
			    const char *left, const char *right)
{
	size_t left_length = bounded_length(left, (size_t)capacity - 1);
	size_t right_length = bounded_length(right, (size_t)capacity - 1 - left_length);
	__builtin_memmove(to + left_length, right, right_length);
	if (to != left)
		__builtin_memmove(to, left, left_length);
	to[left_length + right_length] = '\0';
	return (int64_t)to;
}

int64_t runtime_string_compare(UNUSED struct script_context *context, const char *left, const char *right)
{
	return bounded_compare(left, right, INT64_MAX);
}

int64_t runtime_strlen(UNUSED struct script_context *context, const char *text)
{
	return (int64_t)length_of(text);
}

static bool is_inside(const char *text, int64_t position)
{
	return position >= 0 && bounded_length(text, (size_t)position + 1) > (size_t)position;
}

int64_t runtime_substr(UNUSED struct script_context *context, char *to, int64_t capacity, const char *text,
		       int64_t start, int64_t length)
{
	return copy_at_most(to, is_inside(text, start) ? text + start : "",
			    length < capacity ? length : capacity - 1);
}

int64_t runtime_stringat(struct script_context *context, const char *text, int64_t position)
{
	if (!is_inside(text, position))
		return raise_with_number(context, "position ", position, " is outside the string");
	return (unsigned char)text[position];
}

int64_t runtime_strpos(UNUSED struct script_context *context, const char *text, const char *part)
{
	size_t length = length_of(part);
	for (int64_t at = 0;; at++) {
		if (bounded_compare(text + at, part, length) == 0)
			return at;
		if (!text[at])
			return -1;
	}
}

int64_t runtime_isinstr(struct script_context *context, const char *text, const char *part)
{
	return runtime_strpos(context, text, part) >= 0;
}

enum { MOST_BASE = 36 };

static int64_t digit_value(char digit)
{
	if (digit >= '0' && digit <= '9')
		return digit - '0';
	int letter = digit | 0x20;
	return letter >= 'a' && letter <= 'z' ? letter - 'a' + 10 : MOST_BASE;
}

int64_t runtime_strtol(UNUSED struct script_context *context, const char *text, int64_t base)
{
	bool negative = *text == '-';
	text += negative;
	if ((base == 0 || base == 16) && text[0] == '0' && (text[1] | 0x20) == 'x') {
		base = 16;
		text += 2;
	} else if (base == 0) {
		base = text[0] == '0' ? 8 : 10;
	}
	if (base < 2 || base > MOST_BASE)
		return 0;
	uint64_t value = 0;
	for (; digit_value(*text) < base; text++)
		value = value * (uint64_t)base + (uint64_t)digit_value(*text);
	return (int64_t)(negative ? -value : value);
}

struct tokenizer {
	uint64_t position;
	char text[];
};

static bool is_among(char byte, const char *set)
{
	while (*set && *set != byte)
		set++;
	return *set;
}

int64_t runtime_tokenize(UNUSED struct script_context *context, char *to, int64_t capacity, const char *input,
			 const char *delimiters, void *state)
{
	struct tokenizer *tokenizer = state;
	if (*input)
		copy_at_most(tokenizer->text, input, capacity - 1);
	struct sink token = sink_for_string(to, capacity);
	uint64_t at = *input ? 0 : READ_ONCE(tokenizer->position);
	while (at < (uint64_t)capacity - 1 && tokenizer->text[at]) {
		char byte = tokenizer->text[at++];
		if (!is_among(byte, delimiters))
			sink_byte(&token, byte);
		else if (token.at != token.start)
			break;
	}
	tokenizer->position = at;
	return sink_end_string(&token);
}

int64_t runtime_str_replace(UNUSED struct script_context *context, char *to, int64_t capacity,
			    const char *text, const char *search, const char *replacement)
{
	struct sink sink = sink_for_string(to, capacity);
	size_t length = length_of(search);
	while (*text && sink.at != sink.end) {
		if (length && bounded_compare(text, search, length) == 0) {
			sink_text(&sink, replacement);
			text += length;
		} else {
			sink_byte(&sink, *text++);
		}
	}
	return sink_end_string(&sink);
}

// How many of the text's bytes fit in `room` characters once they are escaped.
static size_t escapes_that_fit(const char *text, int64_t room)
{
	char escape[ESCAPE_MOST];
	size_t count = 0;
	for (; text[count]; count++) {
		room -= (int64_t)write_escape(escape, (unsigned char)text[count]);
		if (room < 0)
			break;
	}
	return count;
}

int64_t runtime_text_str(UNUSED struct script_context *context, char *to, int64_t capacity, const char *text,
			 int64_t most, int64_t quoted)
{
	if (most <= 0 || most >= capacity)
		most = capacity - 1;
	const char *quote = quoted ? "\"" : "", *closing = quote;
	size_t count = escapes_that_fit(text, quoted ? most - 2 : most);
	if (quoted && text[count]) {
		closing = "\"...";
		count = escapes_that_fit(text, most - 5);
	}
	struct sink sink = sink_for_string(to, most + 1);
	sink_text(&sink, quote);
	for (size_t i = 0; i < count; i++) {
		char escape[ESCAPE_MOST];
		sink_bytes(&sink, escape, write_escape(escape, (unsigned char)text[i]));
	}
	sink_text(&sink, closing);
	return sink_end_string(&sink);
}

int64_t runtime_ctime(struct script_context *context, char *to, int64_t capacity, int64_t seconds)
{
	if (seconds < INT32_MIN || seconds > INT32_MAX)
		return runtime_string_copy(context, to, capacity,
					   seconds < 0 ? "before 1901-12-13" : "after 2038-01-19");
	// Counted from Tuesday 1 January 1901; from then until 2099 every fourth year is a leap year.
	enum { DAY = 86400, DAYS_TO_EPOCH = 25202 };
	uint64_t since = (uint64_t)(seconds + (int64_t)DAYS_TO_EPOCH * DAY), day = since / DAY;
	uint64_t weekday = day % 7, year = 1901, month = 0;
	static const uint8_t month_days[12] = { 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31 };
	for (;;) {
		uint64_t days = month_days[month] + (month == 1 && year % 4 == 0);
		if (day < days)
			break;
		day -= days;
		month = (month + 1) % 12;
		year += month == 0;
	}
	struct sink sink = sink_for_string(to, capacity);
	sink_bytes(&sink, &"Tue Wed Thu Fri Sat Sun Mon "[4 * weekday], 4);
	sink_bytes(&sink, &"JanFebMarAprMayJunJulAugSepOctNovDec"[3 * month], 3);
	sink_number(&sink, day + 1, 10, 3, ' ');
	sink_byte(&sink, ' ');
	sink_number(&sink, since % DAY / 3600, 10, 2, '0');
	sink_byte(&sink, ':');
	sink_number(&sink, since % 3600 / 60, 10, 2, '0');
	sink_byte(&sink, ':');
	sink_number(&sink, since % 60, 10, 2, '0');
	sink_number(&sink, year, 10, 5, ' ');
	return sink_end_string(&sink);
}
