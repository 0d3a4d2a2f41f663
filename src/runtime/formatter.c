#include "runtime/formatter.h"

#include "runtime/calls.h"
#include "runtime/floating.h"
#include "runtime/raise.h"
#include "runtime/untrusted.h"

// `before` says on which side of the field the caller is.
static void pad(struct sink *sink, const struct conversion *conversion, int64_t length, bool before)
{
	if (conversion->left != before)
		sink_repeat(sink, ' ', conversion->width - length);
}

static void put_field(struct sink *sink, const struct conversion *conversion, const char *bytes, size_t size,
		      bool foreign)
{
	pad(sink, conversion, (int64_t)size, true);
	if (foreign)
		sink_harmless(sink, bytes, size);
	else
		sink_bytes(sink, bytes, size);
	pad(sink, conversion, (int64_t)size, false);
}

static const char *integer_prefix(const struct conversion *conversion, int64_t value)
{
	switch (conversion->letter) {
	case 'd':
	case 'i':
		if (value < 0)
			return "-";
		if (conversion->plus)
			return "+";
		return conversion->space ? " " : "";
	case 'p':
		return "0x";
	case 'x':
		return conversion->alternate ? "0x" : "";
	case 'X':
		return conversion->alternate ? "0X" : "";
	default:
		return "";
	}
}

static void put_integer(struct sink *sink, const struct conversion *conversion, int64_t value)
{
	char letter = conversion->letter, buffer[DIGITS_MOST], *end = buffer + sizeof(buffer);
	unsigned base = letter == 'o' ? 8 : 10;
	if (letter == 'x' || letter == 'X' || letter == 'p')
		base = 16;
	const char *prefix = integer_prefix(conversion, value);
	char *digits =
		write_digits(end, *prefix == '-' ? -(uint64_t)value : (uint64_t)value, base, letter == 'X');
	if (letter == 'o' && conversion->alternate && value)
		*--digits = '0';

	int64_t length = (int64_t)bounded_length(prefix, 2) + (end - digits);
	int64_t zeros = conversion->precision - (end - digits);
	if (conversion->zeros && !conversion->left && conversion->precision < 0)
		zeros = conversion->width - length;
	if (zeros > 0)
		length += zeros;
	pad(sink, conversion, length, true);
	sink_text(sink, prefix);
	sink_repeat(sink, '0', zeros);
	sink_bytes(sink, digits, (size_t)(end - digits));
	pad(sink, conversion, length, false);
}

static int32_t byte_count(const struct conversion *conversion, int32_t otherwise)
{
	if (conversion->precision >= 0)
		return conversion->precision;
	return conversion->width >= 0 ? conversion->width : otherwise;
}

static bool put_memory(struct script_context *context, struct sink *sink, const struct conversion *conversion,
		       uint64_t address, bool foreign)
{
	char bytes[FORMAT_MOST_MEMORY];
	int64_t size = byte_count(conversion, 1);
	if (size > FORMAT_MOST_MEMORY)
		return raise_with_number(context, "%m and %M read at most ", FORMAT_MOST_MEMORY, " bytes");
	if (size && !host_read(context, bytes, address, (size_t)size))
		return runtime_bad_address(context, address);
	if (conversion->letter == 'm') {
		put_field(sink, conversion, bytes, (size_t)size, foreign);
		return true;
	}
	pad(sink, conversion, 2 * size, true);
	for (int64_t i = 0; i < size; i++)
		sink_number(sink, (unsigned char)bytes[i], 16, 2, '0');
	pad(sink, conversion, 2 * size, false);
	return true;
}

static void put_value(struct sink *sink, const struct conversion *conversion, int64_t value, bool foreign)
{
	if (conversion_is_text(conversion)) {
		const char *text = (const char *)value;
		size_t most = conversion->precision < 0 ? INT64_MAX : (size_t)conversion->precision;
		put_field(sink, conversion, text, bounded_length(text, most), foreign);
	} else if (conversion->letter == 'c') {
		char bytes[ESCAPE_MOST] = { (char)value };
		bool escaped = conversion->alternate && bytes[0] != '"' && bytes[0] != '\\';
		put_field(sink, conversion, bytes, escaped ? write_escape(bytes, (unsigned char)value) : 1,
			  foreign);
	} else if (conversion->letter == 'b') {
		int32_t size = byte_count(conversion, sizeof(value));
		put_field(sink, conversion, (const char *)&value,
			  size == 1 || size == 2 || size == 4 ? (size_t)size : sizeof(value), foreign);
	} else if (conversion_is_floating(conversion)) {
		sink_floating(sink, conversion, (uint64_t)value);
	} else {
		put_integer(sink, conversion, value);
	}
}

// Takes the values that stand for stars. A negative width aligns left, and a negative precision is none.
static void resolve_stars(struct conversion *conversion, const int64_t *values)
{
	if (conversion->width == FORMAT_STAR) {
		int64_t width = *values++;
		uint64_t columns = width < 0 ? -(uint64_t)width : (uint64_t)width;
		conversion->left |= width < 0;
		conversion->width = columns > FORMAT_MOST_WIDTH ? FORMAT_MOST_WIDTH : (int32_t)columns;
	}
	if (conversion->precision == FORMAT_STAR) {
		int64_t precision = *values > FORMAT_MOST_WIDTH ? FORMAT_MOST_WIDTH : *values;
		conversion->precision = precision < 0 ? FORMAT_ABSENT : (int32_t)precision;
	}
}

bool format_write(struct script_context *context, struct sink *sink, const struct format *format,
		  const int64_t *values, uint64_t foreign)
{
	uint32_t taken = 0;
	for (const char *text = format_text(format); *text;) {
		if (*text != '%') {
			sink_byte(sink, *text++);
			continue;
		}
		struct conversion conversion;
		text = format_read_conversion(text + 1, &conversion);
		if (conversion.letter == '%') {
			sink_byte(sink, '%');
			continue;
		}
		uint32_t index =
			taken + (conversion.width == FORMAT_STAR) + (conversion.precision == FORMAT_STAR);
		if (!conversion.letter || index >= format->value_count ||
		    conversion_is_text(&conversion) != (format->strings >> index & 1))
			break;
		resolve_stars(&conversion, values + taken);
		taken = index + 1;
		if (conversion.letter != 'm' && conversion.letter != 'M')
			put_value(sink, &conversion, values[index], foreign >> index & 1);
		else if (!put_memory(context, sink, &conversion, (uint64_t)values[index], foreign != 0))
			return false;
	}
	return true;
}

bool format_check_memory(struct script_context *context, const struct format *format, const int64_t *values)
{
	char nothing = 0;
	struct sink nowhere = sink_for_string(&nothing, 1);
	return format_write(context, &nowhere, format, values, 0);
}

int64_t runtime_sprintf(struct script_context *context, char *to, int64_t capacity,
			const struct format *format, const int64_t *values)
{
	struct sink sink = sink_for_string(to, capacity);
	bool written = format_write(context, &sink, format, values, 0);
	sink_end_string(&sink);
	return written ? (int64_t)to : 0;
}
