// Resolves names, infers types, and works out what each handler does.
#pragma once

#include "script/tree/builtin.h"
#include "script/tree/compiler.h"

// What some code does, itself or in the functions that it calls. Functions that call each other share one.
struct effects {
	enum effect flags;
	const struct node *witnesses[NEED_KINDS]; // a call in the script that has each need
	uint64_t *touched, *written;              // sets of globals
};

static inline bool set_has(const uint64_t *set, size_t index)
{
	return set[index / 64] >> index % 64 & 1;
}

// Checks the script, and as much of the library as it uses.
void check_script(struct compiler *compiler);
void check_routine(struct compiler *compiler, struct routine *routine);

// Fills in every unit's effects and sides and every global's accesses, decides what is inlined, and refuses
// calls that have no meaning where they would run.
void analyse_effects(struct compiler *compiler);
// For a unit whose functions are already analysed.
void summarise_unit(struct compiler *compiler, struct unit *unit);

// -D and -G.
void apply_limits(struct compiler *compiler);
void apply_assignments(struct compiler *compiler);

// A checked probe that prints the globals that are written but never read; NULL if there are none.
struct routine *build_final_report(struct compiler *compiler);
