#include "rewording.h"

#include <ctype.h>

#include "rig.h"

#define PICK(array, seed) ((array)[rand_r(seed) % COUNT(array)])

static const char *const numbers[] = { "0",
				       "1",
				       "-1",
				       "63",
				       "64",
				       "129",
				       "65536",
				       "0x7fffffff",
				       "0x80000000",
				       "0x100000000",
				       "0x7fffffffffffffff",
				       "0x8000000000000000" };
static const char *const strings[] = {
	"\"\"", "\"*\"", "\"%s\"", "\"\\037S1\\037\"", "\"-9223372036854775808\"", "@2"
};
static const char *const operators[] = { "+",  "-",  "*",   "/",  "%",  "<<",  ">>", "&",
					 "|",  "^",  "&&",  "||", "<",  "==",  "=",  "+=",
					 "/=", "%=", "<<=", ".",  ".=", "<<<", "=~" };
// These go around a value, and the next around statements, in place of the backquote.
static const char *const around_values[] = { "(-`)",
					     "(!`)",
					     "(pid() ? ` : `)",
					     "(` + pid())",
					     "(` . execname())",
					     "(kept = `)",
					     "@entry(`)",
					     "sprint(`)",
					     "strlen(`)",
					     "@defined(`)",
					     "@choose_defined($n, `)",
					     "%( 1 == 1 %? ` %)",
					     "`, `",
					     "`[pid()]",
					     "`->low",
					     "&`" };
static const char *const around_statements[] = { "",
						 "`; `",
						 "if (pid()) { ` } else { ` }",
						 "try { ` } catch (why) { println(why); ` }",
						 "for (round = 0; round < 3; round++) { `; continue }",
						 "while (1) { `; break }",
						 "`; next",
						 "`; error(\"\")",
						 "foreach (key in a limit 2) { ` }",
						 "delete a; `" };

struct piece {
	size_t start, end;
};

static bool is_in_word(uint8_t letter)
{
	return isalnum(letter) || letter == '_' || letter == '$' || letter == '@';
}

static bool is_in_operator(uint8_t letter)
{
	return letter && strchr("+-*/%<>=&|^.~!", letter);
}

// The token that holds a byte.
static struct piece token_at(const uint8_t *text, size_t size, size_t at)
{
	struct piece token = { 0 };
	while (token.end <= at) {
		uint8_t first = text[token.start = token.end++];
		while (token.end < size &&
		       (first == '"'        ? text[token.end] != '"' || text[token.end - 1] == '\\'
			: is_in_word(first) ? is_in_word(text[token.end])
					    : is_in_operator(first) && is_in_operator(text[token.end])))
			token.end++;
		token.end += first == '"' && token.end < size;
	}
	return token;
}

static struct piece statement_at(const uint8_t *text, size_t size, size_t at)
{
	struct piece statement = { at, at };
	while (statement.start && !strchr("{};\n", text[statement.start - 1]))
		statement.start--;
	while (statement.end < size && !strchr("{};\n", text[statement.end]))
		statement.end++;
	return statement;
}

// Replaces a piece by a pattern that holds another, or the same.
static size_t replace(uint8_t *text, size_t size, size_t most, struct piece old, const char *pattern,
		      struct piece held)
{
	scoped_memory char *changed = NULL;
	size_t length;
	FILE *out = open_memstream(&changed, &length);
	fwrite(text, 1, old.start, out);
	for (; *pattern; pattern++)
		if (*pattern == '`')
			fwrite(text + held.start, 1, held.end - held.start, out);
		else
			fputc(*pattern, out);
	fwrite(text + old.end, 1, size - old.end, out);
	fclose(out);
	if (length > most)
		return 0;
	memcpy(text, changed, length);
	return length;
}

size_t reword_script(uint8_t *text, size_t size, size_t most, unsigned seed)
{
	const uint8_t *body = memchr(text, '{', size);
	for (int tries = 0; body && tries < 8; tries++) {
		size_t skipped = rand_r(&seed) % 8 ? (size_t)(body - text) : 0;
		size_t at = skipped + rand_r(&seed) % (size - skipped), elsewhere = rand_r(&seed) % size;
		struct piece token = token_at(text, size, at), other = token_at(text, size, elsewhere);
		uint8_t first = text[token.start];
		int way = rand_r(&seed) % 8;
		if (way < 2)
			return replace(text, size, most, statement_at(text, size, at),
				       PICK(around_statements, &seed),
				       statement_at(text, size, way ? at : elsewhere));
		if (is_in_operator(first))
			return replace(text, size, most, token, PICK(operators, &seed), token);
		if (first != '"' && !is_in_word(first))
			continue;
		if (way < 4)
			return replace(text, size, most, token, PICK(around_values, &seed), token);
		if (first == '"' || isdigit(first))
			return replace(text, size, most, token,
				       first == '"' ? PICK(strings, &seed) : PICK(numbers, &seed), token);
		if (is_in_word(text[other.start]))
			return replace(text, size, most, token, "`", other);
	}
	return 0;
}
