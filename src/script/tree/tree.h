// A script as the parser builds it and the checker completes it.
#pragma once

#include "runtime/descriptors.h"
#include "script/compiled/script.h"
#include "script/tree/token.h"

// The library cannot see a script's declarations, so that a script can reuse any name without breaking it.
enum origin { FROM_SCRIPT, FROM_LIBRARY, ORIGINS };

// A spelling and all that it stands for.
struct name {
	const char *text;
	size_t length;
	enum token_kind keyword; // or 0
	struct macro *macro;
	struct alias *alias;   // the first with this name, dots and all
	struct offers *offers; // what libraries declare by this name
	struct variable *global[ORIGINS];
	struct routine *overloads[ORIGINS];
	struct variable *local; // in the routine that last used the name
};

enum type_kind { TYPE_UNKNOWN, TYPE_LONG, TYPE_STRING, TYPE_VOID };

// Types that must be equal form a tree, whose root has the answer.
struct type {
	struct type *parent;
	enum type_kind kind;
	uint32_t place; // what decided it
};

// A type that nothing decides is an integer.
enum type_kind type_kind(struct type *type);

// Where a handler runs.
enum side {
	SIDE_ONCE = 1,
	SIDE_TIMER = 2,
	SIDE_ENTRY = 4,
	SIDE_RETURN = 8,
	SIDE_ELSEWHERE = 16, // in a probed process, but at neither end of a call
	SIDE_NEVER = 32,
};
enum { SIDES_IN_TARGET = SIDE_ENTRY | SIDE_RETURN | SIDE_ELSEWHERE };

static inline enum side side_of(const struct probe_point *point)
{
	switch (point->kind) {
	case POINT_ENTRY:
		return SIDE_ENTRY;
	case POINT_RETURN:
		return SIDE_RETURN;
	case POINT_TIMER:
	case POINT_INPUT:
		return SIDE_TIMER;
	case POINT_BEGIN:
	case POINT_END:
	case POINT_ERROR:
		return SIDE_ONCE;
	default:
		return SIDE_ELSEWHERE;
	}
}

enum access {
	ACCESS_READ = 1,
	ACCESS_WRITE = 2,
	ACCESS_ACCUMULATE = 4, // ++, --, +=, -= or <<<, with the value unused
};

struct variable {
	struct name *name;
	uint32_t place;
	struct routine *owner; // NULL for a global
	uint32_t index;        // among the owner's locals, or among the globals
	struct type type;      // of its values

	// A local.
	bool is_assigned, is_changed; // deleting changes it too
	bool starts_assigned;         // so its first value is never seen
	uint32_t first_read;
	uint32_t assignments; // how many there are in the text; counted for a global too

	// A global, as declared.
	enum origin origin;
	struct node *initial;
	int64_t rows; // 0 if not given
	bool wraps;
	bool is_included; // from a library that became part of the script
	// As used. Each place is that of the first such use, or NO_PLACE.
	uint32_t as_scalar, as_array, as_value, as_aggregate;
	uint32_t key_count; // 0 until known
	struct type *keys;
	const struct name *
		*key_names; // the variable or the function that gives each key when a row is written
	uint32_t rises;     // how many of its `assignments` add a constant that is not negative
	struct aggregate_shape shape; // what is asked of it, and so must be kept
	unsigned walks;               // how many foreach loops over it enclose the code being checked
	enum access access, target_access, timer_access; // by handlers that can run
	// As laid out.
	struct storage *storage;
};

enum node_kind {
	NODE_NUMBER,
	NODE_STRING,
	NODE_VARIABLE,
	NODE_ELEMENT,   // variable[list]
	NODE_TARGET,    // the program's data: `target`, with its operand a, and then the steps in list
	NODE_WILDCARD,  // `*` among keys
	NODE_UNARY,     // op a
	NODE_BINARY,    // a op b
	NODE_CHOICE,    // a ? b : c
	NODE_ASSIGN,    // a op= b, with op TOKEN_ASSIGN for plain `=`; also ++ and --
	NODE_SAMPLE,    // a <<< b
	NODE_MEMBER,    // [list] in variable
	NODE_CALL,      // name(list)
	NODE_PRINT,     // a call of the printf family, once checked: the format `text`, and list
	NODE_STATISTIC, // @count(a) and its kin, with any further arguments in list
	NODE_HISTOGRAM, // @hist_log(a) or @hist_linear(a, list)
	NODE_BUCKET,    // a[b], where a is a histogram
	NODE_ENTRY,     // @entry(a)
	NODE_DEFINED,   // @defined(a), or @choose_defined(a, b)

	NODE_BLOCK,   // list
	NODE_IF,      // if (a) b else c
	NODE_LOOP,    // for (; a; c) b
	NODE_FOREACH, // foreach (walk) b, over a: a variable, a slice or a histogram
	NODE_TRY,     // try a catch (c) b
	NODE_DELETE,  // a
	NODE_RETURN,  // a
	NODE_BREAK,
	NODE_CONTINUE,
	NODE_NEXT,
};

struct nodes {
	struct node **items;
	size_t count, capacity;
};

enum { UNSORTED = -1, BY_VALUE = -2 };

struct walk {
	struct nodes keys;
	struct node *value, *limit; // or NULL
	int sort;                   // a key's index, or one of the above
	bool descending;
	enum aggregate_operator statistic;
	uint32_t statistic_place; // NO_PLACE if none was named
	const struct node *outer; // the enclosing foreach over an array
};

enum target_root {
	ROOT_VARIABLE,   // $name
	ROOT_GLOBAL,     // @var("name", "module")
	ROOT_CAST,       // @cast(a, "name", "module")
	ROOT_EXPRESSION, // a, which was read from a pointer
	// The rest give text, and take no steps.
	ROOT_PARAMETERS,
	ROOT_LOCALS,
	ROOT_VARIABLES,
	ROOT_RESULT,
	ROOT_NAME,
	ROOT_PROVIDER,
};

// By the number of dollar signs at the end.
enum pretty { PRETTY_NOT, PRETTY_SHALLOW, PRETTY_DEEP };

struct target {
	enum target_root root;
	const char *name, *module;
	enum pretty pretty;
	bool takes_address;
	bool is_bare;              // in a watch point, with no `$`
	const char *text;          // as written there
	bool is_captured;          // in a return probe, it may have to be read at entry
	bool uses_script;          // a subscript does, so that it cannot be
	const struct image *image; // of `module`, once found
};

static inline bool target_is_text(const struct target *target)
{
	return target->pretty || target->root >= ROOT_PARAMETERS;
}

struct node {
	enum node_kind kind;
	enum token_kind op;
	uint32_t place;
	uint16_t depth;
	bool assigns;        // it, or something in it, changes a variable
	bool is_postfix;     // its value is the one before the assignment
	bool to_string;      // sprint rather than print
	bool ends_line;      // println rather than print
	bool is_only_tested; // by @defined
	struct node *a, *b, *c;
	struct nodes list;
	struct name *name;
	const char *text;
	const char *delimiter; // between printed values; NULL if `text` is their format
	// A number's value; an enum aggregate_operator; which linear histogram a histogram has, or
	// HISTOGRAM_LOG; an @entry's or a captured target's index in its probe.
	int64_t number;
	struct walk *walk;
	struct target *target;

	struct type *type;
	struct variable *variable;
	struct routine *function;
	const struct builtin *builtin;
};

// Among a target's steps, `->text`; the others are subscripts.
static inline bool is_member_step(const struct node *step)
{
	return step->kind == NODE_STRING && step->op == TOKEN_ARROW;
}

// What a watch point names: one of the first four.
struct watch {
	struct node *variable, *condition;
	const char *name;            // by which handlers set it
	uint64_t address, length;    // once lowered, the length is also a variable's
	struct nodes terms;          // the condition's variables
	const struct object *object; // once lowered: the variable, for its type
};

// A probe point in a probe's list.
struct point {
	uint32_t index;         // in the script's points
	struct node *condition; // `if (...)`, or NULL
	bool exits;             // oneshot
	struct watch *watch;    // or NULL
	struct scope *scope;    // once points are resolved
};

struct global_use {
	struct variable *global;
	enum access access;
};

struct call {
	const struct node *node;
	const struct node *within; // the innermost foreach over an array, or NULL
};

// Code that runs together: a routine's body, or the @entry expressions of a probe.
struct unit {
	VECTOR(struct global_use) uses;
	VECTOR(struct call) calls;
	VECTOR(struct node *) entries; // its @entry nodes
	uint32_t size;                 // in nodes; once effects are known, with the calls that are inlined
	enum side sides;               // where it can run
	struct effects *effects;
	bool prints;
	uint32_t lock; // a probe's, or IR_NO_LOCK
};

// A function or a probe.
struct routine {
	struct name *name; // NULL for a probe
	uint32_t place;
	enum origin origin;
	struct node *body;
	VECTOR(struct variable *) locals; // first the parameters
	struct unit unit;

	// A function.
	uint32_t parameter_count;
	struct type result;
	struct routine *next_overload;
	int64_t priority;   // among those with as many parameters, the lowest is tried first
	struct nodes nexts; // its `next` statements
	bool is_chained;
	uint32_t returns; // how many `return` statements it has
	bool is_queued;   // for checking
	bool is_inlined;
	uint32_t visit, lowest_visit; // for finding recursion
	uint32_t lowered[2];          // 1 + its IR function in the controller, and in the target

	// A probe.
	VECTOR(struct point) points;
	struct unit at_entry;
	struct nodes captures;      // the targets that are `is_captured`
	bool uses_site, tests_site; // it has variables of the program; it has @defined
};

// The program's variable that a chain of steps starts from, or NULL.
static inline struct node *first_variable(struct node *node)
{
	while (node && !(node->kind == NODE_TARGET && node->target->root == ROOT_VARIABLE))
		node = node->a;
	return node;
}
