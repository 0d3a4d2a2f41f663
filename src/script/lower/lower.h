// From the checked tree to the IR.
#pragma once

#include "script/tree/compiler.h"

// `report` is the probe for the script's `print_globals`, or NULL.
void lower_script(struct compiler *compiler, struct routine *report);
