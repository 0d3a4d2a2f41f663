// Makes fragments from the program's code.
#pragma once

#include "client/cache/store/regions.h"
#include "client/cache/translate/reading.h"
#include "client/cache/translate/writer.h"

// Writes the exit at the end of a single block, and leaves a gap. Clients add about `inserted` bytes to a
// block.
void write_fall_through(struct writer *w, uint64_t pc, unsigned inserted);

enum translation { TRANSLATED, TRANSLATE_AGAIN, NOT_CODE, FOR_CLIENTS };

// Needs host_lock(), which it gives up while clients run. Afterwards store_search() finds the place. But code
// that clients want to see is only opened in `reading`, and the result is FOR_CLIENTS.
enum translation translate(struct store *store, struct place place, struct reading *reading);

// Makes a branch through a sealed slot a direct one. With `skips_stubs`, so is one to a PLT stub that has
// such.
void shortcut(struct writer *w, struct source *source, bool skips_stubs);

struct rseq_cs;
enum translation write_restartable(struct store *store, struct place place, const struct rseq_cs *sequence);
