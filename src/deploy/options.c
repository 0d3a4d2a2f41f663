#include "deploy/options.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stddef.h>
#include <string.h>

#include "base/scoped.h"
#include "base/text.h"

enum { PAGE = 4096 };

enum option_kind {
	OPTION_FLAG,
	OPTION_ALWAYS,
	OPTION_REFUSED,
	OPTION_NUMBER,
	OPTION_MASK,
	OPTION_SIZE,
	OPTION_TEXT
};

struct option_row {
	const char *name;
	enum option_kind kind;
	const char *help;
	const char *placeholder; // NULL if it takes no value
	size_t offset;
	uint64_t least, most;
};

const struct runtime_options default_options = {
#define FLAG(name, value, ...) .name = value,
#define NUMBER(name, value, ...) .name = value,
#define MASK(name, value, ...) .name = value,
#define SIZE(name, value, ...) .name = value,
#define TEXT(...)
#define ALWAYS(...)
#define REFUSED(...)
#include "deploy/option_table.h"
};

#define AT(name) offsetof(struct runtime_options, name)

static const struct option_row rows[] = {
#define FLAG(name, value, help) { #name, OPTION_FLAG, help, NULL, AT(name), 0, 0 },
#define NUMBER(name, value, least, most, help) { #name, OPTION_NUMBER, help, "N", AT(name), least, most },
#define MASK(name, value, most, help) { #name, OPTION_MASK, help, "0xN", AT(name), 0, most },
#define SIZE(name, value, least, most, help) { #name, OPTION_SIZE, help, "SIZE", AT(name), least, most },
#define TEXT(name, placeholder, help) { #name, OPTION_TEXT, help, placeholder, AT(name), 0, 0 },
#define ALWAYS(name, help) { #name, OPTION_ALWAYS, help, NULL, 0, 0, 0 },
#define REFUSED(name, reason) { #name, OPTION_REFUSED, reason, NULL, 0, 0, 0 },
#include "deploy/option_table.h"
};

static bool is_negated(const char *word)
{
	return strncmp(word, "-no_", 4) == 0;
}

static const char *without_no(const char *name)
{
	return name + (strncmp(name, "no_", 3) == 0 ? 3 : 0);
}

static const struct option_row *row_for(const char *word)
{
	for (size_t i = 0; word[0] == '-' && i < COUNT(rows); i++)
		if (strcmp(without_no(word + 1), without_no(rows[i].name)) == 0)
			return &rows[i];
	return NULL;
}

bool option_takes_value(const char *word)
{
	const struct option_row *row = row_for(word);
	return row ? row->placeholder != NULL
		   : strcmp(word, "-mode") == 0 || strncmp(word, "-client_lib", 11) == 0;
}

static bool fail_unknown(const char *word, struct error *err)
{
	if (strspn(word, "\"'"))
		return fail(err, "there is no runtime option %s; leave out the quotes", word);
	const char *name = word + strspn(word, "-");
	struct suggestion near = { .wanted = without_no(name) };
	for (size_t i = 0; i < COUNT(rows); i++)
		if (rows[i].kind != OPTION_REFUSED)
			suggestion_offer(&near, rows[i].name);
	if (near.best)
		return fail(err, "there is no runtime option %s; did you mean -%s%s?", word,
			    near.wanted != name ? "no_" : "", near.best);
	return fail(err, "there is no runtime option %s", word);
}

static bool read_number(const struct option_row *row, const char *text, uint64_t *value, struct error *err)
{
	static const char units[] = "BKMG";
	char *end;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	bool is_number = isdigit((unsigned char)*text) && errno == 0;
	if (row->kind != OPTION_SIZE)
		return (is_number && !*end && *value >= row->least && *value <= row->most) ||
		       fail(err,
			    row->kind == OPTION_MASK
				    ? "-%s needs a number from %#" PRIx64 " to %#" PRIx64 ", not \"%s\""
				    : "-%s needs a number from %" PRIu64 " to %" PRIu64 ", not \"%s\"",
			    row->name, row->least, row->most, text);
	const char *unit = strchr(units, *end ? toupper((unsigned char)*end++) : 'K');
	if (is_number && unit && !*end && *value <= row->most) {
		*value <<= 10 * (unit - units);
		if (*value >= row->least && *value <= row->most && *value % PAGE == 0)
			return true;
	}
	return fail(err, "-%s needs a multiple of 4K from %" PRIu64 "K to %" PRIu64 "M, not \"%s\"",
		    row->name, row->least >> 10, row->most >> 20, text);
}

static bool set_option(struct runtime_options *options, const char *word, const char *value,
		       struct error *err)
{
	if (strcmp(word, "-hotp_only") == 0) {
		options->engine = ENGINE_PATCH;
		return true;
	}
	if (strcmp(word, "-mode") == 0) {
		options->engine = strcmp(value, "probe") == 0 ? ENGINE_PATCH : ENGINE_CACHE;
		return options->engine == ENGINE_PATCH || strcmp(value, "code") == 0 ||
		       fail(err, "-mode needs probe or code, not \"%s\"", value);
	}
	const struct option_row *row = row_for(word);
	if (!row)
		return fail_unknown(word, err);
	if (row->kind == OPTION_REFUSED)
		return fail(err, "the runtime option %s %s; leave it out", word, row->help);
	if (row->kind != OPTION_FLAG && is_negated(word))
		return fail(err, "-%s cannot be turned off; leave out %s", row->name, word);
	void *field = (char *)options + row->offset;
	if (row->kind == OPTION_FLAG)
		*(bool *)field = !is_negated(word);
	else if (row->kind == OPTION_TEXT)
		*(const char **)field = *value ? value : NULL;
	else if (row->kind != OPTION_ALWAYS)
		return read_number(row, value, field, err);
	return true;
}

bool options_parse(struct runtime_options *options_ret, const word_list *words, struct error *err)
{
	*options_ret = default_options;
	for (size_t i = 0; i < words->count; i++) {
		const char *word = words->items[i];
		bool takes_value = option_takes_value(word);
		if (takes_value && ++i == words->count)
			return fail(err, "%s needs a value", word);
		if (!set_option(options_ret, word, takes_value ? words->items[i] : "", err))
			return false;
	}
	return true;
}

static char *help_line(const struct option_row *row)
{
	const void *field = (const char *)&default_options + row->offset;
	bool is_on = row->kind == OPTION_FLAG && *(const bool *)field;
	scoped_memory char *form =
		text_format("-%s%s %s", is_on ? "[no_]" : "", row->name, row->placeholder ?: "");
	char note[32] = "";
	if (is_on)
		strcpy(note, " (on)");
	else if (row->kind == OPTION_NUMBER)
		snprintf(note, sizeof(note), " (%" PRIu64 ")", *(const uint64_t *)field);
	else if (row->kind == OPTION_MASK)
		snprintf(note, sizeof(note), " (%#" PRIx64 ")", *(const uint64_t *)field);
	else if (row->kind == OPTION_SIZE)
		snprintf(note, sizeof(note), " (%" PRIu64 "K)", *(const uint64_t *)field >> 10);
	return text_format("  %-27s %s%s%s\n", form, row->kind == OPTION_REFUSED ? "refused: it " : "",
			   row->help, note);
}

char *options_help(void)
{
	char *help = text_copy(
		"Runtime options, with their defaults:\n"
		"  -mode probe|code            the patch engine or the code cache (what the clients need)\n"
		"  -hotp_only                  the same as -mode probe\n");
	for (int refused = 0; refused <= 1; refused++) {
		for (size_t i = 0; i < COUNT(rows); i++) {
			if ((rows[i].kind == OPTION_REFUSED) != refused)
				continue;
			scoped_memory char *line = help_line(&rows[i]), *before = help;
			help = text_format("%s%s", before, line);
		}
	}
	return help;
}
