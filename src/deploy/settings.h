// What a host is started with: runtime options and clients. Their written form is that of DYNAMORIO_OPTIONS.
#pragma once

#include "deploy/options.h"

enum { MOST_CLIENTS = 16, MOST_PATH_BYTES = 512, MOST_SETTINGS_BYTES = 2048 };

struct client_setting {
	uint32_t id;
	const char *path;
	const char *options; // as one string
	int argc;            // with the path first
	const char **argv;
	bool is_32_bit; // such a client is kept in files, and never loaded
};

typedef VECTOR(struct client_setting) client_settings;

struct settings {
	struct runtime_options options;
	client_settings clients; // by priority
	client_settings clients_32_bit;
	word_list words; // the runtime options, as written
};

#define scoped_settings __attribute__((cleanup(settings_free))) struct settings

// After a failure there is nothing to free.
bool settings_parse(struct settings *settings_ret, const char *text, struct error *err);
void settings_free(struct settings *settings);

// These build settings up from zeroed ones, and leave `options` alone.
bool settings_add_text(struct settings *settings, const char *text, struct error *err);
bool settings_add_words(struct settings *settings, const word_list *words, struct error *err);
// Puts it last. The error's number is EEXIST for an id in use, and E2BIG past a limit.
bool settings_add_client(struct settings *settings, uint32_t id, const char *path, const char *options,
			 bool is_32_bit, struct error *err);
// As -c gives one: with the id 0, and a path that may be relative.
bool settings_add_client_words(struct settings *settings, const char *path, const word_list *words,
			       bool is_32_bit, struct error *err);
bool settings_check_clients(const struct settings *settings, struct error *err);
void settings_remove_client(client_settings *clients, struct client_setting *client);
// The written form, to be freed; or NULL if an option is wrong or they are too long (E2BIG).
char *settings_text(const struct settings *settings, struct error *err);

// The written settings for a program that a process is about to exec, to be freed; or NULL if it is to run
// natively, and then `err` has a message unless that is as wished. `inherited` is the process's own text.
// `environment` is the new program's, and may name another folder than `config_folder`.
char *settings_for_exec(const char *program, int pid, char *const environment[], const char *config_folder,
			const char *inherited, bool follows_children, struct error *err);
// The same for a program that calls dr_app_setup(), from its files and its own environment. NULL on an error.
char *settings_for_self(const char *program, struct error *err);
// The same for a program that is started on purpose. If nothing configures it, the error's number is ENOENT.
// Also gives the runtime library that the files name, to be freed, or NULL.
char *settings_for_launch(const char *program, int pid, char **library_ret, struct error *err);
