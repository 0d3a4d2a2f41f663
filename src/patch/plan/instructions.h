// Points before single instructions.
#pragma once

#include "patch/plan/windows.h"

// Whether each wished address starts an instruction of the body.
bool instructions_are_known(struct body *body, const struct plan_wishes *wishes);
void instructions_refuse(const struct plan_wishes *wishes, const char *reason, struct plan_detail *detail);
// Brings the instructions into windows, after all other points, and lists those that it cannot.
void instructions_place(struct layout *layout, const struct plan_wishes *wishes, struct plan_detail *detail);
// Gives them their points, once the layout is finished.
void instructions_finish(struct body *body, const struct plan_wishes *wishes, struct plan_detail *detail);

// The function of which this one is a cold part, or else itself.
const struct function *owner_of_part(struct code_map *map, const struct function *part);
