// From the checked tree to the IR.
#pragma once

#include "script/tree/builtin.h"
#include "script/tree/compiler.h"

// Ends with one that has no name.
extern const struct builtin builtins[];

// `report` is the probe for the script's `print_globals`, or NULL.
void lower_script(struct compiler *compiler, struct routine *report);
