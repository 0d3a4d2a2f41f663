#include "script/tree/pattern.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wctype.h>

enum { MOST_REPEATS = 255, UNBOUNDED = -1 };

struct reader {
	struct regex *regex;
	const char *at;
	const char *complaint;
	jmp_buf on_error;
};

static _Noreturn void refuse(struct reader *reader, const char *complaint)
{
	reader->complaint = complaint;
	longjmp(reader->on_error, 1);
}

static bool skip(struct reader *reader, char character)
{
	return *reader->at == character && ++reader->at;
}

static int next_index(const struct reader *reader)
{
	return (int)reader->regex->step_count;
}

// Targets are relative, so the steps that move stay right.
static struct regex_step *insert(struct reader *reader, int index, enum regex_op op, int first, int second)
{
	struct regex *regex = reader->regex;
	if (regex->step_count == REGEX_MOST_STEPS)
		refuse(reader, "it has more than 1024 steps, with its repeats written out; split it, or use "
			       "* for a long repeat");
	struct regex_step *step = &regex->steps[index];
	memmove(step + 1, step, (regex->step_count++ - (size_t)index) * sizeof(*step));
	*step = (struct regex_step){ .op = (int16_t)op, .first = (int16_t)first, .second = (int16_t)second };
	return step;
}

static struct regex_step *append(struct reader *reader, enum regex_op op, int first, int second)
{
	return insert(reader, next_index(reader), op, first, second);
}

static void add_range(struct regex_step *step, unsigned char low, unsigned char high)
{
	for (unsigned byte = low; byte <= high; byte++)
		step->set[byte / 8] |= (uint8_t)(1 << byte % 8);
}

static void read_class(struct reader *reader, struct regex_step *step)
{
	char name[16] = "";
	size_t length = strcspn(reader->at + 2, ":");
	if (length < sizeof(name))
		memcpy(name, reader->at + 2, length);
	reader->at += 2 + length;
	wctype_t class = wctype(name);
	if (!class || !skip(reader, ':') || !skip(reader, ']'))
		refuse(reader, "unknown character class; write one such as [[:digit:]]");
	for (unsigned char byte = 1; byte < 128; byte++)
		if (iswctype(byte, class))
			add_range(step, byte, byte);
}

static void read_brackets(struct reader *reader)
{
	struct regex_step *step = append(reader, REGEX_BYTE, 0, 0);
	bool is_negated = skip(reader, '^');
	do {
		const char *at = reader->at;
		if (!*at)
			refuse(reader, "a '[' has no closing ']'");
		if (at[0] == '[' && (at[1] == '.' || at[1] == '='))
			refuse(reader, "collating elements and equivalence classes are not supported");
		if (at[0] == '[' && at[1] == ':') {
			read_class(reader, step);
			continue;
		}
		bool is_range = at[1] == '-' && at[2] && at[2] != ']';
		unsigned char low = (unsigned char)at[0], high = (unsigned char)at[is_range ? 2 : 0];
		if (low > high)
			refuse(reader, "a range ends before it starts");
		add_range(step, low, high);
		reader->at += is_range ? 3 : 1;
	} while (!skip(reader, ']'));
	for (size_t i = 0; is_negated && i < sizeof(step->set); i++)
		step->set[i] ^= 0xff;
}

static void read_group(struct reader *reader);

static void read_atom(struct reader *reader)
{
	unsigned char first = (unsigned char)*reader->at++;
	if (strchr("*+?{", first))
		refuse(reader, "a '*', '+', '?' or '{' has nothing to repeat");
	if (first == '(') {
		read_group(reader);
		if (!skip(reader, ')'))
			refuse(reader, "a '(' has no closing ')'");
	} else if (first == '[') {
		read_brackets(reader);
	} else if (first == '^' || first == '$') {
		append(reader, first == '^' ? REGEX_AT_START : REGEX_AT_END, 0, 0);
	} else if (first == '.') {
		add_range(append(reader, REGEX_BYTE, 0, 0), 1, 255);
	} else {
		unsigned char byte = first == '\\' ? (unsigned char)*reader->at++ : first;
		if (first == '\\' && (!byte || isalnum(byte)))
			refuse(reader,
			       "'\\' only quotes punctuation; for a class, write one such as [[:digit:]]");
		add_range(append(reader, REGEX_BYTE, 0, 0), byte, byte);
	}
}

static int read_count(struct reader *reader, int absent)
{
	if (!isdigit((unsigned char)*reader->at))
		return absent;
	long count = strtol(reader->at, (char **)&reader->at, 10);
	if (count > MOST_REPEATS)
		refuse(reader, "a count in braces is at most 255");
	return (int)count;
}

// Repeats the steps from `start` on.
static void repeat(struct reader *reader, int start, int least, int most)
{
	int length = next_index(reader) - start, copies = most == UNBOUNDED ? least ?: 1 : most;
	for (int i = 0; i < (copies - 1) * length; i++)
		*append(reader, REGEX_BYTE, 0, 0) = reader->regex->steps[start + i];
	if (!copies)
		reader->regex->step_count = (uint32_t)start;
	if (most == UNBOUNDED)
		append(reader, REGEX_SPLIT, -length, 1);
	for (int copy = copies; copy-- > least;) {
		int index = start + copy * length;
		insert(reader, index, REGEX_SPLIT, 1, next_index(reader) + 1 - index);
	}
}

static void read_piece(struct reader *reader)
{
	int start = next_index(reader);
	read_atom(reader);
	while (*reader->at && strchr("*+?{", *reader->at)) {
		char sign = *reader->at++;
		int least = sign == '+', most = sign == '?' ? 1 : UNBOUNDED;
		if (sign == '{') {
			least = read_count(reader, UNBOUNDED);
			most = skip(reader, ',') ? read_count(reader, UNBOUNDED) : least;
			if (least == UNBOUNDED || (most != UNBOUNDED && most < least) || !skip(reader, '}'))
				refuse(reader, "braces hold {N}, {N,} or {N,M}, where N <= M");
		}
		repeat(reader, start, least, most);
	}
}

static void read_branch(struct reader *reader)
{
	while (*reader->at && *reader->at != '|' && *reader->at != ')')
		read_piece(reader);
}

// The limit on groups bounds the recursion.
static void read_group(struct reader *reader)
{
	if (reader->regex->group_count == REGEX_MOST_GROUPS)
		refuse(reader, "it has more than 31 groups; split it");
	int bound = 2 * (int)reader->regex->group_count++;
	append(reader, REGEX_SAVE, bound, 0);
	int start = next_index(reader);
	read_branch(reader);
	while (skip(reader, '|')) {
		insert(reader, start, REGEX_SPLIT, 1, next_index(reader) + 2 - start);
		int jump = next_index(reader);
		append(reader, REGEX_JUMP, 0, 0);
		read_branch(reader);
		reader->regex->steps[jump].first = (int16_t)(next_index(reader) - jump);
	}
	append(reader, REGEX_SAVE, bound + 1, 0);
}

static void read_pattern(struct reader *reader)
{
	if (setjmp(reader->on_error))
		return;
	read_group(reader);
	if (*reader->at)
		refuse(reader, "a ')' has no opening '('");
	append(reader, REGEX_ACCEPT, 0, 0);
}

const char *pattern_compile(struct regex *regex, const char *pattern)
{
	struct reader reader = { .regex = regex, .at = pattern };
	regex->step_count = regex->group_count = 0;
	read_pattern(&reader);
	return reader.complaint;
}
