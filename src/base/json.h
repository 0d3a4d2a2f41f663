// Writes JSON, one value to a line. Any bytes make a valid string that cannot steer a terminal; one that is
// not UTF-8 is spelt \xNN in the string's value.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// A JSON string with its quotes, to be freed. The ASCII characters in `also` are written as \u00NN.
char *json_quoted(const void *bytes, size_t size, const char *also);
// An array with a string for each line of the text, less its indentation; to be freed.
char *json_quoted_lines(const char *text);

// Set `out` and zero the rest. A failure to write shows in the stream.
struct json {
	FILE *out;
	unsigned depth;
	bool has_sibling;
};

// `key` is NULL outside an object.
void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);
void json_bytes(struct json *json, const char *key, const void *bytes, size_t size);
// NULL is null.
void json_text(struct json *json, const char *key, const char *text);
void json_integer(struct json *json, const char *key, int64_t number);
void json_count(struct json *json, const char *key, uint64_t count);
// What is not finite is null.
void json_real(struct json *json, const char *key, double number);
void json_flag(struct json *json, const char *key, bool flag);
// A string in hexadecimal, since many readers round numbers to 53 bits.
void json_address(struct json *json, const char *key, uint64_t address);
// A member for each line of `key: value`, with _ for spaces in the key. A value of digits is a number,
// unless its key is among `text_keys`, which end with NULL.
void json_members_of_lines(struct json *json, const char *lines, const char *const *text_keys);
