#include "base/json.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "base/text.h"

enum { LONGEST_ESCAPE = 6 };

static char *write_quoted(char *out, const unsigned char *in, size_t size, const char *also)
{
	static const char plain[] = "\"\\\n\r\t", letters[] = "\"\\nrt";
	*out++ = '"';
	for (size_t i = 0, length; i < size; i += length ?: 1) {
		uint32_t code = 0;
		length = utf8_read(in + i, size - i, &code);
		bool is_ascii = code && code < 0x80;
		const char *known = is_ascii ? strchr(plain, (int)code) : NULL;
		if (!length)
			out += snprintf(out, LONGEST_ESCAPE + 1, "\\\\x%02x", in[i]);
		else if (known)
			out = mempcpy(out, (char[]){ '\\', letters[known - plain] }, 2);
		else if (character_is_control(code) || (is_ascii && strchr(also, (int)code)))
			out += snprintf(out, LONGEST_ESCAPE + 1, "\\u%04x", (uint16_t)code);
		else
			out = mempcpy(out, in + i, length);
	}
	*out++ = '"';
	return out;
}

char *json_quoted(const void *bytes, size_t size, const char *also)
{
	char *quoted = allocate(size + 1, LONGEST_ESCAPE), *end = write_quoted(quoted, bytes, size, also);
	return reallocate(quoted, (size_t)(end - quoted) + 1, 1);
}

char *json_quoted_lines(const char *text)
{
	char *array = allocate(strlen(text) + 1, LONGEST_ESCAPE + sizeof("\"\",")), *out = array;
	*out++ = '[';
	for (text += strspn(text, " \n"); *text; text += strspn(text, " \n")) {
		size_t length = strcspn(text, "\n");
		if (out > array + 1)
			*out++ = ',';
		out = write_quoted(out, (const unsigned char *)text, length, "");
		text += length;
	}
	*out = ']';
	return array;
}

static void put_quoted(struct json *json, const void *bytes, size_t size)
{
	scoped_memory char *quoted = json_quoted(bytes, size, "");
	fputs(quoted, json->out);
}

static void begin_value(struct json *json, const char *key)
{
	if (json->has_sibling)
		fputc(',', json->out);
	json->has_sibling = json->depth > 0;
	if (key) {
		put_quoted(json, key, strlen(key));
		fputc(':', json->out);
	}
}

static void begin_nested(struct json *json, const char *key, char bracket)
{
	begin_value(json, key);
	fputc(bracket, json->out);
	json->depth++;
	json->has_sibling = false;
}

static void end_nested(struct json *json, char bracket)
{
	fputc(bracket, json->out);
	json->has_sibling = --json->depth > 0;
	if (!json->depth)
		fputc('\n', json->out);
}

void json_begin_object(struct json *json, const char *key)
{
	begin_nested(json, key, '{');
}

void json_end_object(struct json *json)
{
	end_nested(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
	begin_nested(json, key, '[');
}

void json_end_array(struct json *json)
{
	end_nested(json, ']');
}

void json_bytes(struct json *json, const char *key, const void *bytes, size_t size)
{
	begin_value(json, key);
	put_quoted(json, bytes, size);
}

void json_text(struct json *json, const char *key, const char *text)
{
	begin_value(json, key);
	if (text)
		put_quoted(json, text, strlen(text));
	else
		fputs("null", json->out);
}

void json_integer(struct json *json, const char *key, int64_t number)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRId64, number);
}

void json_count(struct json *json, const char *key, uint64_t count)
{
	begin_value(json, key);
	fprintf(json->out, "%" PRIu64, count);
}

void json_real(struct json *json, const char *key, double number)
{
	begin_value(json, key);
	if (isfinite(number))
		fprintf(json->out, "%.15g", number);
	else
		fputs("null", json->out);
}

void json_flag(struct json *json, const char *key, bool flag)
{
	begin_value(json, key);
	fputs(flag ? "true" : "false", json->out);
}

void json_address(struct json *json, const char *key, uint64_t address)
{
	begin_value(json, key);
	fprintf(json->out, "\"0x%" PRIx64 "\"", address);
}

void json_members_of_lines(struct json *json, const char *lines, const char *const *text_keys)
{
	scoped_memory char *copy = text_copy(lines);
	for (char *rest = copy, *key; (key = strsep(&rest, "\n"));) {
		char *value = strstr(key, ": ");
		if (!value)
			continue;
		*value = '\0';
		value += strlen(": ");
		for (char *space = key; (space = strchr(space, ' '));)
			*space = '_';
		bool is_number = *value && !value[strspn(value, "0123456789")];
		for (const char *const *text_key = text_keys; *text_key; text_key++)
			is_number &= strcmp(key, *text_key) != 0;
		if (is_number)
			json_count(json, key, strtoull(value, NULL, 10));
		else
			json_text(json, key, value);
	}
}
