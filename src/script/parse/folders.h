// Reads folders of libraries: each file with an extension, in order of name.
#pragma once

#include "script/tree/compiler.h"

typedef void source_taker(struct compiler *compiler, uint32_t source);

// False, with errno set, if the folder cannot be listed.
bool read_folder(struct compiler *compiler, const char *folder, const char *extension, source_taker *take);
// Those given with -I.
void read_folders(struct compiler *compiler, const char *extension, source_taker *take);
