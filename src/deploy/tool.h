// Tool files, which -t names.
#pragma once

#include "deploy/words.h"

struct tool {
	char *client, *client_32_bit, *front_end; // or NULL
	word_list arguments;                      // for the front end if there is one, else for the client
	word_list notices;
	bool has_bundle; // the front end is given the runtime options
};

// Adds the file's runtime options to those that the user gave.
bool tool_read(struct tool *tool_ret, const char *folder, const char *name, const char *root,
	       word_list *runtime_words, struct error *err);
void tool_free(struct tool *tool);
// The names of a folder's tools, sorted and with commas between them; to be freed.
char *tool_names(const char *folder);

#define scoped_tool __attribute__((cleanup(tool_free))) struct tool
