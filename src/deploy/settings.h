// What a host is started with: runtime options and clients. Their written form is that of DYNAMORIO_OPTIONS.
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/vector.h"

enum engine_choice { ENGINE_AS_NEEDED, ENGINE_PATCH, ENGINE_CACHE };

// One field for each row of the table of options.
struct runtime_options {
	enum engine_choice engine;
	bool follow_children, stats;
	bool multi_thread_exit, skip_thread_exit_at_exit, pause_via_loop;
	uint64_t stack_size, signal_stack_size;
	uint64_t stderr_mask, msgbox_mask, loglevel, logmask;
	const char *logdir, *ignore_assert_list; // or NULL
};

struct client_setting {
	uint32_t id;
	const char *path;
	const char *options; // as one string
	int argc;            // with the path first
	const char **argv;
};

struct settings {
	struct runtime_options options;
	VECTOR(struct client_setting) clients; // by priority
};

bool settings_parse(struct settings *settings_ret, const char *text, struct error *err);
void settings_free(struct settings *settings);

// The written settings for a program that a process is about to exec, to be freed; or NULL if it is to run
// natively, and then `err` has a message unless that is as wished. `inherited` is the process's own text.
// `environment` is the new program's, and may name another folder than `config_folder`.
char *settings_for_exec(const char *program, int pid, char *const environment[], const char *config_folder,
			const char *inherited, bool follows_children, struct error *err);
// The same for a program that calls dr_app_setup(), from its files and its own environment. NULL on an error.
char *settings_for_self(const char *program, struct error *err);
