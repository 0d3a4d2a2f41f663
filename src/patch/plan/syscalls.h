// Finds a module's `syscall` instructions and their numbers.
#pragma once

#include "patch/analysis/body.h"
#include "patch/plan/plan.h"

// Stand-ins for code that no unwind entry or symbol describes. Each is allocated; they are sorted by address.
typedef VECTOR(struct function *) made_up_functions;

void syscalls_find(struct code_map *map, made_up_functions *made_up, bool (*wanted)(int64_t number),
		   syscall_sites *sites);
