// Where LLVM's description of a parameter is ambiguous, the function's source can settle it. This reads only
// words and punctuation, and takes any doubt for an assignment.
#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/scoped.h"
#include "symbols/debug/calls.h"

enum { MOST_SOURCE_BYTES = 16 << 20 };

struct scanner {
	const char *at;
	unsigned line;
	const char *token; // a word or one other character; empty at the end
	size_t length;
};

// NULL if it is missing, or was changed after the module was built.
static char *read_source(struct debug *debug, const char *path)
{
	struct stat source, built;
	if (stat(path, &source) != 0 || stat(debug->module->path, &built) != 0 || !S_ISREG(source.st_mode) ||
	    source.st_size > MOST_SOURCE_BYTES || source.st_mtime > built.st_mtime)
		return NULL;
	scoped_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	return debug_keep(debug, file_read(fd, MOST_SOURCE_BYTES, NULL));
}

static bool is_in_word(char c)
{
	return isalnum((unsigned char)c) || c == '_';
}

// Past a blank, a comment or a quotation; or `at` itself.
static const char *past_filler(const char *at)
{
	if (at[0] == '/' && at[1] == '*')
		return strstr(at + 2, "*/") ? strstr(at + 2, "*/") + 2 : strchr(at, 0);
	if (at[0] == '/' && at[1] == '/')
		return strchrnul(at, '\n');
	if (*at != '"' && !(*at == '\'' && at[1] && (at[1] == '\\' || at[2] == '\'')))
		return at + (isspace((unsigned char)*at) != 0);
	const char *end = at + 1;
	for (; *end && *end != *at; end++)
		end += *end == '\\' && end[1];
	return end + (*end != 0);
}

// Returns the token's first character.
static char scan(struct scanner *scanner)
{
	for (const char *past; (past = past_filler(scanner->at)) != scanner->at;)
		while (scanner->at < past)
			scanner->line += *scanner->at++ == '\n';
	scanner->token = scanner->at;
	while (is_in_word(*scanner->at))
		scanner->at++;
	scanner->at += scanner->at == scanner->token && *scanner->at;
	scanner->length = (size_t)(scanner->at - scanner->token);
	return *scanner->token;
}

static bool is_word(const struct scanner *scanner, const char *word)
{
	return strlen(word) == scanner->length && memcmp(word, scanner->token, scanner->length) == 0;
}

// Moves into the body of a function whose name is on that line; a macro may have made it instead.
static bool find_body(struct scanner *scanner, const char *name, unsigned line)
{
	for (; scanner->line < line && *scanner->at; scanner->at++)
		scanner->line += *scanner->at == '\n';
	while (scan(scanner) && scanner->line == line && !is_word(scanner, name))
		continue;
	if (scanner->line != line || scan(scanner) != '(')
		return false;
	while (scan(scanner) && *scanner->token != '{' && *scanner->token != ';')
		continue;
	return *scanner->token == '{';
}

// Of the variable at the scanner. `before` is the token before it, not counting parentheses.
static bool is_changed_here(struct scanner scanner, const char *before, bool may_be_in_macro)
{
	if (*before == '&' ? before[-1] != '&' : (*before == '+' || *before == '-') && before[-1] == *before)
		return true;
	bool is_followed = scanner.token[-1] == '*';
	if (scan(&scanner) == '[' && may_be_in_macro)
		return true;
	while (*scanner.token == '.' && scan(&scanner))
		scan(&scanner);
	if (may_be_in_macro && (*before == ',' || is_in_word(*before)) && strchr(",)(", *scanner.token))
		return true;
	while (*scanner.token == ')')
		scan(&scanner);
	const char *after = scanner.token;
	size_t length = strspn(after, "+-*/%&|^<>");
	if ((*after == '+' || *after == '-') && after[1] == *after)
		return true;
	bool is_comparison =
		length ? length == 1 && (*after == '<' || *after == '>') : *after && after[1] == '=';
	return after[length] == '=' && !is_comparison && !is_followed;
}

static const char *source_of(struct debug *debug, Dwarf_Die *function)
{
	Dwarf_Die unit;
	Dwarf_Attribute found;
	const char *file = die_file(function);
	if (!*file || !dwarf_diecu(function, &unit, NULL, NULL))
		return NULL;
	const char *text = map_get(debug->sources, (uint64_t)file);
	if (text)
		return text;
	const char *folder = dwarf_formstring(dwarf_attr_integrate(&unit, DW_AT_comp_dir, &found));
	scoped_memory char *path =
		*file == '/' || !folder ? text_copy(file) : text_format("%s/%s", folder, file);
	text = read_source(debug, path) ?: "";
	map_put(debug->sources, (uint64_t)file, (void *)text);
	return text;
}

bool is_never_assigned(struct debug *debug, Dwarf_Die *function, uint64_t body, Dwarf_Die *parameter)
{
	const char *name = dwarf_diename(parameter), *function_name = dwarf_diename(function);
	struct scanner scanner = { .at = source_of(debug, function), .line = 1 };
	unsigned line = die_line(function);
	if (!name || !function_name || !scanner.at || !find_body(&scanner, function_name, line))
		return false;
	// A macro, or an inlined function that takes a reference, matters where it left no instruction.
	struct debug_line first;
	if (!debug_line_at(debug, body, &first) || first.line < line ||
	    strcmp(first.file, die_file(function)) != 0)
		first.line = UINT_MAX;
	const char *before = scanner.token;
	for (size_t depth = 1; depth;) {
		char c = scan(&scanner);
		if (!c ||
		    (is_word(&scanner, name) && is_changed_here(scanner, before, scanner.line < first.line)))
			return false;
		depth += (c == '{') - (c == '}');
		before = c == '(' ? before : scanner.token;
	}
	return true;
}
