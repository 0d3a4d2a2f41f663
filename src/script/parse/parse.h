// From text to the tree.
#pragma once

#include "script/tree/compiler.h"

// Adds a text's globals, functions and probes to the compiler's.
void parse_source(struct compiler *compiler, uint32_t source, enum origin origin);
// A text that is one probe point.
void parse_lone_point(struct compiler *compiler, uint32_t source);
// A text that is one block, as a probe with no points.
struct routine *parse_lone_block(struct compiler *compiler, uint32_t source);
