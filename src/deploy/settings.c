#include "deploy/settings.h"

#include <errno.h>
#include <string.h>

#include "base/scoped.h"
#include "deploy/paths.h"

static bool with_number(int number, struct error *err)
{
	err->number = number;
	return false;
}

static bool holds_all_quotes(const char *text)
{
	return strchr(text, '"') && strchr(text, '\'') && strchr(text, '`');
}

static bool check_client(const client_settings *clients, uint32_t id, const char *path, const char *options,
			 struct error *err)
{
	if (strlen(path) >= MOST_PATH_BYTES)
		return fail(err, "the path %.80s... is longer than %d bytes", path, MOST_PATH_BYTES - 1) ||
		       with_number(E2BIG, err);
	if (clients->count == MOST_CLIENTS)
		return fail(err, "there can be at most %d clients", MOST_CLIENTS) || with_number(E2BIG, err);
	vector_each(other, clients)
		if (other->id == id)
			return fail(err, "%s and %s both have the id %x; give each its own", other->path,
				    path, id) ||
			       with_number(EEXIST, err);
	scoped_memory char *both = text_format("%s%s", path, options);
	if (strchr(both, ';'))
		return fail(err, "the path and options of the client %s cannot hold a semicolon", path);
	return !holds_all_quotes(both) ||
	       fail(err, "the path and options of the client %s cannot hold all three of \", ' and `", path);
}

bool settings_add_client(struct settings *settings, uint32_t id, const char *path, const char *options,
			 bool is_32_bit, struct error *err)
{
	client_settings *clients = is_32_bit ? &settings->clients_32_bit : &settings->clients;
	if (!check_client(clients, id, path, options, err))
		return false;
	word_list arguments = { 0 };
	words_add(&arguments, path);
	if (!words_split(&arguments, options, err)) {
		words_free(&arguments);
		return fail_within(err, "in the options of the client %s", path);
	}
	vector_push(clients, (struct client_setting){ .id = id,
						      .path = text_copy(path),
						      .options = text_copy(options),
						      .argc = (int)arguments.count,
						      .argv = (const char **)words_array(&arguments),
						      .is_32_bit = is_32_bit });
	return true;
}

bool settings_add_client_words(struct settings *settings, const char *path, const word_list *words,
			       bool is_32_bit, struct error *err)
{
	scoped_memory char *absolute = path_absolute(path);
	scoped_memory char *quoted = words_join(words->items, words->count, true, err);
	scoped_memory char *plain = words_join(words->items, words->count, false, err);
	return quoted && plain &&
	       settings_add_client(settings, 0, absolute, holds_all_quotes(quoted) ? plain : quoted,
				   is_32_bit, err);
}

bool settings_check_clients(const struct settings *settings, struct error *err)
{
	vector_each(client, &settings->clients)
		if (access(client->path, R_OK) < 0)
			return fail_os(err, "cannot read the client %s", client->path);
	return true;
}

void settings_remove_client(client_settings *clients, struct client_setting *client)
{
	for (int i = 0; i < client->argc; i++)
		free((char *)client->argv[i]);
	free(client->argv);
	free((char *)client->path);
	free((char *)client->options);
	vector_remove(clients, (size_t)(client - clients->items));
}

// PATH;ID;OPTIONS, any number of times.
static bool add_client_list(struct settings *settings, const char *text, bool is_32_bit, struct error *err)
{
	scoped_memory char *copy = text_copy(text);
	for (char *list = copy; list && *list;) {
		const char *path = strsep(&list, ";"), *id_text = strsep(&list, ";"),
			   *options = strsep(&list, ";");
		uint64_t id = 0;
		if ((id_text && !parse_hex("a client's id", id_text, UINT32_MAX, &id, err)) ||
		    !settings_add_client(settings, (uint32_t)id, path, options ?: "", is_32_bit, err))
			return false;
	}
	return true;
}

bool settings_add_words(struct settings *settings, const word_list *words, struct error *err)
{
	for (size_t i = 0; i < words->count; i++) {
		const char *word = words->items[i];
		bool is_32_bit = strcmp(word, "-client_lib32") == 0;
		if (!is_32_bit && strcmp(word, "-client_lib64") != 0 && strcmp(word, "-client_lib") != 0)
			words_add(&settings->words, word);
		else if (++i == words->count)
			return fail(err, "%s needs a value", word);
		else if (!add_client_list(settings, words->items[i], is_32_bit, err))
			return false;
	}
	return true;
}

bool settings_add_text(struct settings *settings, const char *text, struct error *err)
{
	scoped_words words = { 0 };
	return words_split(&words, text, err) && settings_add_words(settings, &words, err);
}

bool settings_parse(struct settings *settings_ret, const char *text, struct error *err)
{
	*settings_ret = (struct settings){ 0 };
	if (settings_add_text(settings_ret, text, err) &&
	    options_parse(&settings_ret->options, &settings_ret->words, err))
		return true;
	settings_free(settings_ret);
	return false;
}

static void free_clients(client_settings *clients)
{
	while (clients->count)
		settings_remove_client(clients, &clients->items[clients->count - 1]);
	vector_free(clients);
}

void settings_free(struct settings *settings)
{
	free_clients(&settings->clients);
	free_clients(&settings->clients_32_bit);
	words_free(&settings->words);
}

static void write_clients(word_list *words, const char *option, const client_settings *clients)
{
	vector_each(client, clients) {
		words_add(words, option);
		vector_push(words, text_format("%s;%x;%s", client->path, client->id, client->options));
	}
}

char *settings_text(const struct settings *settings, struct error *err)
{
	struct runtime_options checked;
	if (!options_parse(&checked, &settings->words, err))
		return NULL;
	scoped_words words = { 0 };
	vector_each(word, &settings->words)
		words_add(&words, *word);
	write_clients(&words, "-client_lib64", &settings->clients);
	write_clients(&words, "-client_lib32", &settings->clients_32_bit);
	char *text = words_join(words.items, words.count, false, err);
	if (!text || strlen(text) < MOST_SETTINGS_BYTES)
		return text;
	fail(err, "the options and clients take %zu bytes, and the limit is %d; have the client read a file",
	     strlen(text), MOST_SETTINGS_BYTES - 1);
	err->number = E2BIG;
	free(text);
	return NULL;
}
