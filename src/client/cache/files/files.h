// What the cache does about a module when its code first runs: finds its restartable sequences, and with
// -persist translates what ran the last time.
#pragma once

#include "client/cache/store/store.h"
#include "client/host/modules.h"

// These need host_lock().
void files_add(struct loaded_module *module);
void files_remove(struct loaded_module *module);
// Returns whether there was something to do. Unlike the others, it need not be called freely.
bool files_visit(struct store *store, uint64_t pc);

// With -persist, before the process ends.
void files_save(void *unused);

// files/persist.c, under host_lock(). The first returns how many fragments the file had.
size_t persist_load(struct store *store, const struct loaded_module *module);
// Does nothing unless there are many more by now.
size_t persist_save(const struct loaded_module *module, size_t known);
