#include "deploy/words.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#define SPACES " \t\r\n"
#define QUOTES "\"'`"

void words_add(word_list *words, const char *word)
{
	vector_push(words, text_copy(word));
}

bool words_split(word_list *words, const char *text, struct error *err)
{
	while (*(text += strspn(text, SPACES))) {
		bool is_quoted = strchr(QUOTES, *text) != NULL;
		const char *end = is_quoted ? strchr(text + 1, *text) : text + strcspn(text, SPACES);
		if (!end)
			return fail(err, "the quote that begins %.60s is not closed", text);
		text += is_quoted;
		vector_push(words, text_format("%.*s", (int)(end - text), text));
		text = end + is_quoted;
	}
	return true;
}

char *words_join(char *const words[], size_t count, bool quotes_all, struct error *err)
{
	size_t size = 1;
	for (size_t i = 0; i < count; i++)
		size += strlen(words[i]) + 3;
	char *text = allocate(size, 1), *out = text;
	for (size_t i = 0; i < count; i++) {
		const char *word = words[i], *quote = QUOTES;
		while (*quote && strchr(word, *quote))
			quote++;
		bool needs_quotes = !*word || strchr(QUOTES, *word) || strpbrk(word, SPACES);
		if (needs_quotes && !*quote) {
			fail(err, "%.200s cannot be quoted, since it holds all three of \", ' and `", word);
			free(text);
			return NULL;
		}
		bool is_quoted = needs_quotes || (quotes_all && *quote == '"');
		if (i)
			*out++ = ' ';
		if (is_quoted)
			*out++ = *quote;
		out = stpcpy(out, word);
		if (is_quoted)
			*out++ = *quote;
	}
	return text;
}

char **words_array(word_list *words)
{
	vector_push(words, NULL);
	words->count--;
	return words->items;
}

void words_free(word_list *words)
{
	vector_each(word, words)
		free(*word);
	vector_free(words);
}

bool parse_hex(const char *what, const char *text, uint64_t most, uint64_t *value_ret, struct error *err)
{
	char *end;
	errno = 0;
	*value_ret = strtoull(text, &end, 16);
	return (isxdigit((unsigned char)*text) && !*end && errno == 0 && *value_ret <= most) ||
	       fail(err, "%s is a hexadecimal number up to %" PRIx64 ", not \"%s\"", what, most, text);
}
