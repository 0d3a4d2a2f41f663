// Line tables, and the patterns that name files and lines.
#include <ctype.h>
#include <fnmatch.h>
#include <limits.h>

#include "symbols/debug/internal.h"

static uint64_t row_address(const struct rows *rows, size_t index)
{
	Dwarf_Addr address = 0;
	dwarf_lineaddr(dwarf_onesrcline(rows->lines, index), &address);
	return address;
}

struct rows rows_from(Dwarf_Die *die, uint64_t address)
{
	struct rows rows = { .last.address = UINT64_MAX };
	Dwarf_Die unit;
	if (!dwarf_diecu(die, &unit, NULL, NULL) || dwarf_getsrclines(&unit, &rows.lines, &rows.count) != 0)
		rows.count = 0;
	for (size_t end = rows.count; rows.next < end;) {
		size_t middle = (rows.next + end) / 2;
		if (row_address(&rows, middle) < address)
			rows.next = middle + 1;
		else
			end = middle;
	}
	return rows;
}

bool rows_next(struct rows *rows, struct row *row_ret)
{
	if (rows->next >= rows->count)
		return false;
	Dwarf_Line *line = dwarf_onesrcline(rows->lines, rows->next);
	const char *file = dwarf_linesrc(line, NULL, NULL);
	int number = 0;
	dwarf_lineno(line, &number);
	*row_ret = (struct row){ .at.address = row_address(rows, rows->next++),
				 .file = file ? file : "",
				 .line = (unsigned)number };
	dwarf_linebeginstatement(line, &row_ret->is_statement);
	dwarf_lineprologueend(line, &row_ret->ends_prologue);
	dwarf_lineendsequence(line, &row_ret->ends_sequence);
	if (row_ret->at.address == rows->last.address)
		row_ret->at.view = rows->last.view + 1;
	if (!row_ret->ends_sequence)
		rows->last = row_ret->at;
	return true;
}

// LLVM marks the place. For GCC it is the statement after the one that opens the function.
struct moment body_start(Dwarf_Die *function, uint64_t entry)
{
	enum { MOST_ROWS = 256 };
	bool is_marked = die_producer(function) != BY_GCC;
	struct rows rows = rows_from(function, entry);
	struct row row;
	for (int seen = 0; seen < MOST_ROWS && rows_next(&rows, &row);) {
		if (row.ends_sequence && row.at.address == entry)
			continue;
		if (row.ends_sequence || dwarf_haspc(function, row.at.address) != 1)
			break;
		if (is_marked ? row.ends_prologue : seen && row.is_statement)
			return row.at;
		seen++;
	}
	return (struct moment){ entry, 0 };
}

bool debug_line_at(struct debug *debug, uint64_t address, struct debug_line *line_ret)
{
	struct error ignored;
	const struct span *span =
		debug_require(debug, &ignored) ? span_at(&debug->unit_spans, address) : NULL;
	if (!span)
		return false;
	Dwarf_Die unit = span->die;
	struct rows rows = rows_from(&unit, address + 1);
	struct row row;
	if (!rows.next-- || !rows_next(&rows, &row) || row.ends_sequence || !row.line)
		return false;
	*line_ret = (struct debug_line){ row.file, row.line, row.at.address };
	return true;
}

bool file_matches(const char *glob, const char *path)
{
	for (const char *tail = path; tail; tail = (tail = strchr(tail, '/')) ? tail + 1 : NULL) {
		if (fnmatch(glob, tail, 0) == 0)
			return true;
	}
	return false;
}

static bool read_number(const char **text, uint64_t *number_ret)
{
	if (!isdigit((unsigned char)**text))
		return false;
	char *end;
	*number_ret = strtoull(*text, &end, 10);
	*text = end;
	return *number_ret <= INT_MAX;
}

static bool read_range(const char **text, uint64_t *first_ret, uint64_t *last_ret)
{
	if (**text == '*') {
		++*text;
		*first_ret = 0;
		*last_ret = INT_MAX;
		return true;
	}
	if (!read_number(text, first_ret))
		return false;
	*last_ret = *first_ret;
	if (**text != '-')
		return true;
	++*text;
	return read_number(text, last_ret) && *first_ret <= *last_ret;
}

bool lines_match(const struct debug_pattern *pattern, unsigned declared, unsigned first, unsigned last)
{
	uint64_t base = pattern->is_relative ? declared : 0, from, to;
	for (const char *text = pattern->lines; text && read_range(&text, &from, &to); text += *text == ',') {
		if (base + from <= last && base + to >= first)
			return true;
	}
	return !pattern->lines;
}

static bool are_lines(const char *text)
{
	for (uint64_t first, last; read_range(&text, &first, &last); text++) {
		if (*text != ',')
			return !*text;
	}
	return false;
}

bool debug_parse_pattern(struct debug *debug, const char *text, struct debug_pattern *pattern_ret,
			 struct error *err)
{
	char *copy = debug_keep(debug, text_copy(text));
	*pattern_ret = (struct debug_pattern){ .function = copy };
	char *file = strchr(copy, '@');
	if (!file)
		return true;
	*file++ = 0;
	pattern_ret->file = file;
	char *mark = strrchr(file, ':');
	// A plus may also be part of a file's name.
	if (!mark && (mark = strrchr(file, '+')) && !are_lines(mark + 1))
		mark = NULL;
	if (mark) {
		if (!are_lines(mark + 1))
			return fail(err, "'%s' names no lines; write N, N-M or *, or several with commas",
				    mark + 1);
		pattern_ret->is_relative = *mark == '+';
		pattern_ret->lines = mark + 1;
		*mark = 0;
	}
	if (!*copy || !*file)
		return fail(err, "'%s' lacks a %s; write * for any", text, *copy ? "file" : "function");
	return true;
}
