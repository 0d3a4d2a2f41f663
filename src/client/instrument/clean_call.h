#pragma once

#include "dr_api.h"

typedef void clean_call_watcher(void *drcontext, instrlist_t *list, instr_t *where,
				dr_cleancall_save_t flags);

// Or NULL. It is told of each clean call before any of that is inserted.
extern clean_call_watcher *clean_calls_watcher;
