// The formats of printf(): one reader, for the compiler that checks them and the runtime that follows them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	FORMAT_MOST_VALUES = 64,
	FORMAT_MOST_WIDTH = 8192,  // larger widths and precisions count as this
	FORMAT_MOST_MEMORY = 1024, // bytes for one %m or %M; more is a run-time error
};

// Lies in the constants, with the text and its NUL directly behind it. A `*` takes a value of its own.
struct format {
	uint64_t strings;       // bit i: value i is a string
	uint64_t quoted, split; // likewise: for %J, and for %#J. The controller makes the JSON.
	uint64_t doubles;       // likewise: the bits of a double
	// Bit i: value i is a literal of the script, and so may steer a terminal. A string so marked must be
	// passed as its address in the constants. Set by the compiler, after format_describe().
	uint64_t literals;
	uint32_t value_count;
	uint32_t reads_memory; // it has %m or %M
};

static inline const char *format_text(const struct format *format)
{
	return (const char *)(format + 1);
}

enum { FORMAT_ABSENT = -1, FORMAT_STAR = -2 };

struct conversion {
	char letter; // one of "diuoxXpcsmMbefgJ%", or 0 if the conversion is not valid
	bool left, zeros, plus, space, alternate;
	int32_t width, precision; // a number, FORMAT_ABSENT or FORMAT_STAR
};

static inline bool conversion_is_floating(const struct conversion *conversion)
{
	return conversion->letter >= 'e' && conversion->letter <= 'g';
}

static inline bool conversion_is_text(const struct conversion *conversion)
{
	return conversion->letter == 's' || conversion->letter == 'J';
}

static inline const char *format_read_number(const char *text, int32_t *number)
{
	*number = *text == '*' ? FORMAT_STAR : FORMAT_ABSENT;
	if (*text == '*')
		return text + 1;
	for (; *text >= '0' && *text <= '9'; text++) {
		*number = (*number < 0 ? 0 : *number * 10) + (*text - '0');
		if (*number > FORMAT_MOST_WIDTH)
			*number = FORMAT_MOST_WIDTH;
	}
	return text;
}

// Reads what follows a '%', and returns where the text goes on.
static inline const char *format_read_conversion(const char *text, struct conversion *conversion)
{
	*conversion = (struct conversion){ .precision = FORMAT_ABSENT };
	for (;; text++) {
		if (*text == '-')
			conversion->left = true;
		else if (*text == '0')
			conversion->zeros = true;
		else if (*text == '+')
			conversion->plus = true;
		else if (*text == ' ')
			conversion->space = true;
		else if (*text == '#')
			conversion->alternate = true;
		else
			break;
	}
	text = format_read_number(text, &conversion->width);
	if (*text == '.') {
		text = format_read_number(text + 1, &conversion->precision);
		if (conversion->precision == FORMAT_ABSENT)
			conversion->precision = 0;
	}
	while (*text == 'l')
		text++;
	for (const char *letter = "dsxpiuoXcmMbefgJ%"; *letter; letter++) {
		if (*letter == *text) {
			conversion->letter = *text;
			return text + 1;
		}
	}
	return text;
}

// Fills in the descriptor for a text. Returns NULL, or what is wrong with the text.
static inline const char *format_describe(struct format *format, const char *text)
{
	*format = (struct format){ 0 };
	while (*text) {
		if (*text++ != '%')
			continue;
		struct conversion conversion;
		text = format_read_conversion(text, &conversion);
		if (!conversion.letter)
			return "a conversion must end in one of d i u o x X p c s m M b e f g J %";
		if (conversion.letter == '%')
			continue;
		format->value_count +=
			1 + (conversion.width == FORMAT_STAR) + (conversion.precision == FORMAT_STAR);
		if (format->value_count > FORMAT_MOST_VALUES)
			return "a format takes at most 64 values";
		if (conversion.letter == 'J' && conversion.precision != FORMAT_ABSENT)
			return "%J takes no precision";
		if (conversion.letter == 'J')
			*(conversion.alternate ? &format->split : &format->quoted) |=
				(uint64_t)1 << (format->value_count - 1);
		if (conversion_is_text(&conversion))
			format->strings |= (uint64_t)1 << (format->value_count - 1);
		if (conversion_is_floating(&conversion))
			format->doubles |= (uint64_t)1 << (format->value_count - 1);
		if (conversion.letter == 'm' || conversion.letter == 'M')
			format->reads_memory = true;
		int32_t size =
			conversion.precision == FORMAT_ABSENT ? conversion.width : conversion.precision;
		if (conversion.letter == 'b' && size >= 0 && size != 1 && size != 2 && size != 4 && size != 8)
			return "%b writes 1, 2, 4 or 8 bytes";
	}
	return NULL;
}
