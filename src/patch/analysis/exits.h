// The ways in which a call of a function can end.
#pragma once

#include "patch/analysis/body.h"

// Appends the body's tail jumps. With its `ret`s these are all of its exits, and only its own, unless a
// reason to doubt that is returned.
const char *exits_find(struct body *body, address_list *tail_jumps);
