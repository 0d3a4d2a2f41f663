#include "script/compiled/source.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "base/text.h"

enum { SHOWN_BEFORE = 70, SHOWN_AFTER = 50, LONGEST_QUOTED = 40, LONGEST_TEXT = 600 };

struct script_sources *sources_create(void)
{
	struct script_sources *sources = allocate(1, sizeof(*sources));
	vector_push(&sources->places, (struct place){ 0 });
	return sources;
}

void sources_destroy(struct script_sources *sources)
{
	if (!sources)
		return;
	vector_each(file, &sources->files) {
		free(file->name);
		free(file->text);
	}
	vector_free(&sources->files);
	vector_free(&sources->places);
	free(sources);
}

uint32_t sources_add(struct script_sources *sources, const char *name, const char *text, size_t length)
{
	size_t skipped = length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
	struct source file = { text_printable(name, ""), allocate(length + 1, 1),
			       (uint32_t)(length - skipped) };
	if (file.length)
		memcpy(file.text, text + skipped, file.length);
	// A lone CR ends a line too, or a comment would swallow the rest of the script.
	for (char *at = file.text; (at = strchr(at, '\r')); at++)
		*at = at[1] == '\n' ? '\r' : '\n';
	vector_push(&sources->files, file);
	return (uint32_t)sources->files.count - 1;
}

uint32_t sources_add_place(struct script_sources *sources, struct place place)
{
	vector_push(&sources->places, place);
	return (uint32_t)sources->places.count - 1;
}

static bool continues_character(char byte)
{
	return (byte & 0xc0) == 0x80;
}

struct position sources_position(const struct script_sources *sources, uint32_t place)
{
	const struct place *at = &sources->places.items[place];
	const char *text = sources->files.items[at->source].text;
	struct position position = { 1, 1 };
	for (uint32_t i = 0; i < at->offset; i++) {
		if (text[i] == '\n')
			position = (struct position){ position.line + 1, 1 };
		else if (!continues_character(text[i]))
			position.column++;
	}
	return position;
}

// The length of the well-formed, printable UTF-8 character at `text`, or 0. The process's locale is "C", so
// libc cannot tell.
static int decode_printable(const char *text, uint32_t *code)
{
	unsigned char first = (unsigned char)text[0];
	*code = first;
	if (first < 0x80)
		return isprint(first) || first == '\t';
	int length = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
	if (first < 0xc2 || first > 0xf4)
		return 0;
	*code &= 0x7fU >> length;
	for (int i = 1; i < length; i++) {
		if (!continues_character(text[i]))
			return 0;
		*code = *code << 6 | (text[i] & 0x3f);
	}
	bool turns_direction = (*code >= 0x202a && *code <= 0x202e) || (*code >= 0x2066 && *code <= 0x2069);
	return *code < 0xa0 || turns_direction ? 0 : length;
}

static int columns_taken(uint32_t code)
{
	static const struct {
		uint32_t first, last;
		int columns;
	} ranges[] = {
		{ 0x300, 0x36f, 0 },     { 0x1100, 0x115f, 2 },   { 0x200b, 0x200f, 0 },
		{ 0x2e80, 0xa4cf, 2 },   { 0xac00, 0xd7a3, 2 },   { 0xf900, 0xfaff, 2 },
		{ 0xfe00, 0xfe0f, 0 },   { 0xff01, 0xff60, 2 },   { 0xffe0, 0xffe6, 2 },
		{ 0x1f300, 0x1faff, 2 }, { 0x20000, 0x3fffd, 2 },
	};
	for (size_t i = 0; i < COUNT(ranges); i++)
		if (code >= ranges[i].first && code <= ranges[i].last)
			return ranges[i].columns;
	return 1;
}

// The place's line, or a window on it, and under that a caret.
static char *excerpt(const struct source *file, uint32_t offset)
{
	const char *text = file->text;
	uint32_t start = offset, end = offset;
	while (start > 0 && text[start - 1] != '\n' && offset - start < SHOWN_BEFORE)
		start--;
	while (end < file->length && text[end] != '\n' && end - start < SHOWN_BEFORE + SHOWN_AFTER)
		end++;
	const char *before = start > 0 && text[start - 1] != '\n' ? "..." : "";
	const char *after = end < file->length && text[end] != '\n' ? "..." : "";
	while (*before && start < offset && continues_character(text[start]))
		start++;
	if (end > start && text[end - 1] == '\r')
		end--;

	char line[SHOWN_BEFORE + SHOWN_AFTER + 8] = "", margin[2 * SHOWN_BEFORE + 8] = "";
	char *line_end = line, *margin_end = margin;
	for (uint32_t i = start; i < end;) {
		uint32_t code;
		int length = decode_printable(text + i, &code);
		line_end = length ? mempcpy(line_end, text + i, (size_t)length) : stpcpy(line_end, "?");
		for (int columns = length ? columns_taken(code) : 1; i < offset && columns > 0; columns--)
			*margin_end++ = code == '\t' ? '\t' : ' ';
		i += (uint32_t)MAX(length, 1);
	}
	return text_format("%s%s%s\n%s%s^", before, line, after, *before ? "   " : "", margin);
}

char *sources_message(const struct script_sources *sources, uint32_t place, const char *severity,
		      const char *format, va_list arguments)
{
	char raw[LONGEST_TEXT];
	vsnprintf(raw, sizeof(raw), format, arguments);
	scoped_memory char *text = text_printable(raw, "\n");
	if (place == NO_PLACE || place >= sources->places.count)
		return text_copy(text);
	if (sources->hides_places)
		return strcmp(severity, "error") == 0 ? text_copy(text)
						      : text_format("%s: %s", severity, text);
	const struct place *at = &sources->places.items[place];
	const struct source *file = &sources->files.items[at->source];
	struct position position = sources_position(sources, place);
	scoped_memory char *shown = excerpt(file, at->offset);
	return text_format("%s:%u:%u: %s: %s\n%s", file->name, position.line, position.column, severity, text,
			   shown);
}

char *sources_describe(const struct script_sources *sources, uint32_t place)
{
	if (place == NO_PLACE || place >= sources->places.count)
		return text_copy("at an unknown place");
	const struct place *at = &sources->places.items[place];
	const struct source *file = &sources->files.items[at->source];
	scoped_memory char *raw =
		text_format("%.*s", (int)MIN(at->length, LONGEST_QUOTED), file->text + at->offset);
	scoped_memory char *token = text_printable(raw, "");
	bool is_word = isalnum((unsigned char)*raw) || strchr("_@$\"", *raw);
	struct position position = sources_position(sources, place);
	return text_format("near %s '%s' at %s:%u:%u", is_word ? "identifier" : "operator", token, file->name,
			   position.line, position.column);
}
