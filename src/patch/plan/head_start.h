// Finds a library's system calls on another thread, before any process has loaded it. Until that has been
// awaited, nothing else may ask the module for its functions or symbols. Each function takes NULL for none.
#pragma once

#include "patch/plan/plan.h"

struct head_start;

struct head_start *head_start_begin(struct module *module);
void head_start_await(struct head_start *start);
// Hands over the results, once.
bool head_start_take(struct head_start *start, struct planner **planner_ret, syscall_sites *sites_ret);
void head_start_free(struct head_start *start);
