// Stylet's standard input, for a script's `input` probes.
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <termios.h>

struct input {
	bool is_open, has_changed_terminal;
	struct termios former;
};

// A terminal then gives each key at once, and does not echo it.
void input_open(struct input *input);
void input_close(struct input *input);
// Never waits. Returns how many bytes there were.
size_t input_read(struct input *input, unsigned char *bytes, size_t most);
