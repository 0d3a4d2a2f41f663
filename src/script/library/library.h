// The functions that are written in the language, from the .stp files in this folder.
#pragma once

struct library_file {
	const char *name, *text;
};

// Ends with one that has no name.
extern const struct library_file library_files[];
