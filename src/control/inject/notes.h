// Writes what the agent must know about a module: see protocol/notes.h.
#pragma once

#include "control/inject/placement.h"

// 0, or 1 + the file's index among the script's modules.
uint32_t script_module_number(const struct script *script, const struct module_file *file);

// Appends the notes for a module of which these functions are patched, and returns their offset; or 0, if
// there is nothing to note.
uint32_t notes_emit(struct emitter *out, const struct destination *to, const struct subject *subject,
		    const function_list *functions, uint64_t bias);
