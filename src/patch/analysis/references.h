// What the rest of a module's code has to do with a range of it. One scan of the bytes, made when first
// needed, gives suspects; decoding confirms the few that come to matter.
#pragma once

#include "patch/analysis/code_map.h"

struct references;

enum { PROLOGUE_SIZE = 20 };

void references_destroy(struct references *references);

// Appends the suspected references to the range from outside it. Left out are those from within the target's
// own function, unless to its first PROLOGUE_SIZE bytes, and all but jumps to the start of an entry.
void references_to(struct code_map *map, uint64_t start, uint64_t end, sightings *found);
// The same for short branches alone, which takes no scan of the module.
void short_branches_to(struct code_map *map, uint64_t start, uint64_t end, sightings *found);
// Whether there is an instruction behind a suspect. In doubt, there is.
bool reference_confirm(struct code_map *map, const struct sighting *suspect, struct instruction *source_ret);

// Whether an entry has a name or a caller, or code takes its address: a cold part has none of these.
bool references_show_function(struct code_map *map, const struct function *entry);
// Whether a symbol starts in the range, or one with a size reaches into it.
bool labels_touch(struct code_map *map, uint64_t start, uint64_t end);
// The part of a sorted list that lies in the range. Returns how many addresses that is.
size_t addresses_within(const address_list *list, uint64_t start, uint64_t end, const uint64_t **first_ret);
