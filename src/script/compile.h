// Compiles a script: text in; probes and IR out.
#pragma once

#include "script/compiled/script.h"

// On failure the message has the file, line and column, the line's text and a caret.
bool script_compile(struct script *script, const struct script_options *options, struct error *err);
// Reads and resolves a text that is one probe point, for `stylet list`. The script gets no handlers.
bool script_compile_point(struct script *script, const struct script_options *options, struct error *err);
