// Plans as bytes, for the same build of Stylet to take up again with the same file. Refusals are not kept.
#pragma once

#include "base/cursor.h"
#include "patch/plan/plan.h"

void plan_save(const struct function_plan *plan, struct emitter *out);
// As planner_plan() made it, with a function of the planner's own; or NULL if the bytes are no such plan.
const struct function_plan *planner_restore(struct planner *planner, struct module *module,
					    struct cursor *in);
