// Compiles a module's .eh_frame to the table that the agent unwinds by.
#pragma once

#include "protocol/backtrace.h"
#include "symbols/module.h"

typedef VECTOR(struct unwind_row) unwind_rows;

// Fills an empty vector, in order of address. Whatever is damaged or not understood gets CFA_NONE.
void module_unwind_rows(struct module *module, unwind_rows *rows);
