// Shared by the files that check a routine's body.
#pragma once

#include "script/check/check.h"

struct checker {
	struct compiler *compiler;
	struct routine *routine;
	struct unit *unit;
	const struct node *walk;        // the innermost foreach over an array
	VECTOR(struct routine *) queue; // library functions still to be checked
	bool is_testing;                // inside @defined
};

struct type *type_new(struct checker *checker, enum type_kind kind, uint32_t place);
// Makes a checked expression's type the same as another, or complains about the expression.
void unify(struct checker *checker, const struct node *node, struct type *wanted);
// Sets a type that nothing has decided.
void type_default(struct type *type, enum type_kind kind);

// An expression whose value is used.
void check_value(struct checker *checker, struct node *node);
void check_typed(struct checker *checker, struct node *node, enum type_kind kind);
// An expression as a statement.
void check_effect(struct checker *checker, struct node *node);
void check_call(struct checker *checker, struct node *call);
void check_histogram(struct checker *checker, struct node *node);
void refuse_redefinition(struct checker *checker, const struct routine *function);

void check_target(struct checker *checker, struct node *node);
// One that is assigned to.
void check_target_change(struct checker *checker, struct node *node);
void check_defined(struct checker *checker, struct node *node);
void check_watch(struct checker *checker, struct watch *watch);

// A variable or an element that holds an integer or a string.
void check_reference(struct checker *checker, struct node *node, enum access access);
// A variable or an element that holds an aggregate.
void check_aggregate(struct checker *checker, struct node *node, enum access access);
// A name with `key_count` keys; those in the node's list may be wildcards.
void check_slice(struct checker *checker, struct node *node, size_t key_count, enum access access);
// A name that may be a whole array.
void check_whole(struct checker *checker, struct node *node, enum access access);
void use_as_value(struct checker *checker, struct variable *variable, uint32_t place);
void use_as_aggregate(struct checker *checker, struct variable *variable, uint32_t place);
void warn_of_unassigned(struct checker *checker);
