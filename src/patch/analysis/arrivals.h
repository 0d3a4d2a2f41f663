// The steps of a body's analysis that look beyond its own instructions.
#pragma once

#include "patch/analysis/body.h"

// Marks what the module's tables say of a part, and queues its landing pads.
void arrivals_survey(struct body *body, struct part *part);
// Marks what the body's jump tables list.
void arrivals_read_tables(struct body *body);
// A function that turns out to be a part of the body, or NULL.
const struct function *arrivals_find_part(struct body *body);
// Once all instructions are known, marks the remaining ways in.
void arrivals_finish(struct body *body);
// Pins wherever bytes of unknown meaning might branch.
void arrivals_from_opaque(struct body *body, const struct part *part, uint64_t start, uint64_t end);

// Whether a table of absolute addresses starts with one of the body's instructions.
bool is_own_absolute_table(struct body *body, uint64_t table);
