#include "runtime/sink.h"

void sink_flush(struct sink *sink)
{
	if (!sink->empty || sink->at == sink->start)
		return;
	sink->empty(sink);
	sink->at = sink->start;
}

void sink_bytes(struct sink *sink, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		sink_byte(sink, bytes[i]);
}

void sink_text(struct sink *sink, const char *text)
{
	for (; *text; text++)
		sink_byte(sink, *text);
}

void sink_repeat(struct sink *sink, char byte, int64_t count)
{
	for (; count > 0; count--)
		sink_byte(sink, byte);
}

char *write_digits(char *end, uint64_t number, unsigned base, bool capitals)
{
	const char *digits = capitals ? "0123456789ABCDEF" : "0123456789abcdef";
	do {
		// Each divisor is a constant, and so costs no division.
		uint64_t rest = base == 10 ? number / 10 : number >> (base == 16 ? 4 : 3);
		*--end = digits[number - rest * base];
		number = rest;
	} while (number);
	return end;
}

void sink_number(struct sink *sink, uint64_t number, unsigned base, int width, char fill)
{
	char buffer[DIGITS_MOST], *end = buffer + sizeof(buffer);
	const char *digits = write_digits(end, number, base, false);
	sink_repeat(sink, fill, width - (end - digits));
	sink_bytes(sink, digits, (size_t)(end - digits));
}

size_t write_escape(char to[ESCAPE_MOST], unsigned char byte)
{
	if (byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\') {
		to[0] = (char)byte;
		return 1;
	}
	to[0] = '\\';
	if (byte == '"' || byte == '\\') {
		to[1] = (char)byte;
		return 2;
	}
	if (byte >= '\a' && byte <= '\r') {
		to[1] = "abtnvfr"[byte - '\a'];
		return 2;
	}
	to[1] = (char)('0' + (byte >> 6));
	to[2] = (char)('0' + (byte >> 3 & 7));
	to[3] = (char)('0' + (byte & 7));
	return 4;
}

// The length of the first character, or 0 if it is a control or is not whole UTF-8.
static size_t harmless_length(const unsigned char *bytes, size_t size)
{
	unsigned char first = bytes[0];
	if (first < 0x80)
		return (first >= ' ' && first != 0x7f) || first == '\n' || first == '\t';
	size_t length = 2 + (size_t)(first >= 0xe0) + (first >= 0xf0);
	if (first < 0xc2 || first > 0xf4 || length > size)
		return 0;
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
	}
	bool is_c1_control = first == 0xc2 && bytes[1] < 0xa0;
	bool is_overlong = (first == 0xe0 && bytes[1] < 0xa0) || (first == 0xf0 && bytes[1] < 0x90);
	return is_c1_control || is_overlong ? 0 : length;
}

void sink_harmless(struct sink *sink, const char *bytes, size_t size)
{
	for (size_t i = 0; i < size;) {
		size_t length = harmless_length((const unsigned char *)bytes + i, size - i);
		if (length) {
			sink_bytes(sink, bytes + i, length);
			i += length;
		} else {
			sink_text(sink, "\\x");
			sink_number(sink, (unsigned char)bytes[i++], 16, 2, '0');
		}
	}
}
