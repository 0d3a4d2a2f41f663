#include "base/text.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/memory.h"

enum { LONGEST_COMPARED = 127 };

// Edits that turn one into the other, a swap of neighbours being one; case does not count.
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	size_t rows[3][LONGEST_COMPARED + 1] = { 0 };
	for (size_t j = 0; j <= b_length; j++)
		rows[0][j] = j;
	for (size_t i = 1; i <= a_length; i++) {
		size_t *row = rows[i % 3], *last = rows[(i - 1) % 3], *before = rows[(i + 1) % 3];
		row[0] = i;
		for (size_t j = 1; j <= b_length; j++) {
			bool differ = tolower((unsigned char)a[i - 1]) != tolower((unsigned char)b[j - 1]);
			row[j] = MIN(MIN(last[j], row[j - 1]) + 1, last[j - 1] + differ);
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], before[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

void suggestion_offer(struct suggestion *suggestion, const char *candidate)
{
	size_t wanted = strlen(suggestion->wanted), offered = strlen(candidate);
	size_t allowed = suggestion->best ? suggestion->distance : MIN(wanted / 3 + 1, 4) + 1;
	if (MAX(wanted, offered) > LONGEST_COMPARED || MAX(wanted, offered) - MIN(wanted, offered) >= allowed)
		return;
	size_t distance = edit_distance(suggestion->wanted, wanted, candidate, offered);
	if (distance < allowed && distance < MAX(wanted, offered)) {
		suggestion->best = candidate;
		suggestion->distance = distance;
	}
}

char *text_printable(const char *text, const char *kept)
{
	char *copy = allocate(strlen(text) + 1, 4), *out = copy;
	for (const unsigned char *in = (const unsigned char *)text; *in; in++) {
		// The second test finds the C1 controls, as UTF-8 writes them.
		if ((iscntrl(*in) && !strchr(kept, *in)) || (in[0] == 0xc2 && in[1] >= 0x80 && in[1] < 0xa0))
			out += snprintf(out, 5, "\\x%02x", *in);
		else
			*out++ = (char)*in;
	}
	return copy;
}

size_t utf8_read(const unsigned char *bytes, size_t size, uint32_t *code_ret)
{
	static const uint32_t least_code[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	size_t length = bytes[0] >= 0xf0 ? 4 : bytes[0] >= 0xe0 ? 3 : 2;
	*code_ret = bytes[0];
	if (bytes[0] < 0xc0 || bytes[0] >= 0xf8 || length > size)
		return bytes[0] < 0x80;
	uint32_t code = bytes[0] & (0x7f >> length);
	for (size_t i = 1; i < length; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return 0;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	*code_ret = code;
	bool is_surrogate = code >= 0xd800 && code < 0xe000;
	return code < least_code[length] || code > 0x10ffff || is_surrogate ? 0 : length;
}

bool character_is_control(uint32_t code)
{
	return code < ' ' || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
	       (code >= 0x2066 && code <= 0x2069);
}
