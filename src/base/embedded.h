#pragma once

// stylet_embed() in src/CMakeLists.txt makes arrays of these, which end with one that has no name.
struct embedded_file {
	const char *name, *text;
};
