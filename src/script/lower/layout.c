// Where each global lives, and what guards it.
//
// A counter or an aggregate that probed processes only add to is sharded: each thread has its own. Any other
// global that they use needs a lock if they or a timer write it. Globals that one handler uses together share
// a lock, so no handler takes two. Begin, end and error probes run while nothing else does.
#include <string.h>

#include "script/lower/lowering.h"

enum { CACHE_LINE_BYTES = 64, MOST_GLOBALS_MB = 1536 };

bool is_fixed(const struct variable *global)
{
	return global->access == ACCESS_READ && !global->as_array && !global->as_aggregate;
}

uint32_t scalar_bytes(const struct compiler *compiler, struct variable *global)
{
	if (global->as_aggregate)
		return aggregate_bytes(&global->shape);
	return type_kind(&global->type) == TYPE_STRING
		       ? (uint32_t)whole_words((uint64_t)compiler->limits.string_bytes)
		       : 8;
}

static void try_sharding(struct program_builder *builder, struct variable *global)
{
	uint32_t *used = &builder->program->shard_value_bytes,
		 bytes = scalar_bytes(builder->compiler, global);
	if (global->as_array || global->target_access != ACCESS_ACCUMULATE ||
	    *used + bytes > SHARD_MOST_BYTES - offsetof(struct shard, values))
		return;
	global->storage->is_sharded = true;
	global->storage->shard_offset = *used;
	*used += bytes;
}

static bool needs_lock(const struct variable *global)
{
	return global->target_access && !global->storage->is_sharded &&
	       (global->target_access | global->timer_access) != ACCESS_READ;
}

// A tree of globals that share a lock, which its root has.
struct group {
	struct group *parent;
	uint32_t lock;
};

static struct group *root_of(struct group *group)
{
	for (; group->parent; group = group->parent)
		if (group->parent->parent)
			group->parent = group->parent->parent;
	return group;
}

// Joins the groups of the locked globals that a unit uses. NULL if there are none.
static struct group *join_groups(const struct compiler *compiler, struct group *groups,
				 const struct unit *unit)
{
	struct group *joined = NULL;
	if (!(unit->sides & (SIDES_IN_TARGET | SIDE_TIMER)))
		return NULL;
	for (size_t first = 0; first < compiler->globals.count; first += 64) {
		for (uint64_t bits = unit->effects->touched[first / 64]; bits; bits &= bits - 1) {
			size_t index = first + (size_t)__builtin_ctzll(bits);
			if (!needs_lock(compiler->globals.items[index]))
				continue;
			struct group *root = root_of(&groups[index]);
			if (!joined)
				joined = root;
			else if (root != joined)
				root->parent = joined;
		}
	}
	return joined;
}

static void assign_lock(const struct compiler *compiler, struct group *groups, struct unit *unit)
{
	struct group *group = join_groups(compiler, groups, unit);
	if (!group)
		return;
	if (group->lock == IR_NO_LOCK)
		group->lock = compiler->script->lock_count++;
	unit->lock = group->lock;
}

static void assign_locks(struct compiler *compiler)
{
	struct group *groups = pool_allocate(compiler, compiler->globals.count * sizeof(*groups));
	for (size_t i = 0; i < compiler->globals.count; i++)
		groups[i].lock = IR_NO_LOCK;
	vector_each(probe, &compiler->probes) {
		join_groups(compiler, groups, &(*probe)->unit);
		join_groups(compiler, groups, &(*probe)->at_entry);
	}
	vector_each(probe, &compiler->probes) {
		assign_lock(compiler, groups, &(*probe)->unit);
		assign_lock(compiler, groups, &(*probe)->at_entry);
	}
}

static uint32_t reserve(struct program_builder *builder, const struct variable *global, uint64_t bytes,
			uint64_t alignment)
{
	uint64_t offset = ROUND_UP(builder->program->globals_bytes, alignment);
	if (offset + bytes > (uint64_t)MOST_GLOBALS_MB << 20)
		compile_error(builder->compiler, global->origin == FROM_SCRIPT ? global->place : NO_PLACE,
			      "the globals need more than %d MB; declare arrays with fewer rows, as in "
			      "'global %s[1000]', "
			      "or lower MAXSTRINGLEN",
			      MOST_GLOBALS_MB, global->name->text);
	builder->program->globals_bytes = (uint32_t)(offset + bytes);
	return (uint32_t)offset;
}

static void place_scalar(struct program_builder *builder, struct variable *global)
{
	struct storage *storage = global->storage;
	uint32_t bytes = scalar_bytes(builder->compiler, global);
	// A lock's holder would otherwise take the line from threads that use other locks, or none.
	storage->offset = reserve(builder, global, bytes,
				  global->target_access && !storage->is_sharded ? CACHE_LINE_BYTES : 8);
	if (global->as_aggregate)
		storage->descriptor = add_constant(builder, &global->shape, sizeof(global->shape));
	if (storage->is_sharded)
		vector_push(&builder->compiler->script->sharded,
			    (struct sharded_global){ storage->shard_offset, storage->offset, bytes,
						     global->as_aggregate });
}

static void place_array(struct program_builder *builder, struct variable *global)
{
	const struct limits *limits = &builder->compiler->limits;
	struct array *array = &global->storage->array;
	array->capacity = (uint32_t)(global->rows ?: limits->array_rows);
	array->key_count = global->key_count ?: 1;
	for (uint32_t i = 0; i < global->key_count; i++)
		array->string_keys |= (uint32_t)(type_kind(&global->keys[i]) == TYPE_STRING) << i;
	array->string_bytes = (uint32_t)limits->string_bytes;
	array->value = type_kind(&global->type) == TYPE_STRING ? ARRAY_OF_STRINGS : ARRAY_OF_INTEGERS;
	if (global->as_aggregate)
		array->value = ARRAY_OF_AGGREGATES;
	array->wraps = global->wraps;
	array->shape = global->shape;
	array->offset = reserve(builder, global, array_lay_out(array), CACHE_LINE_BYTES);
	global->storage->descriptor = add_constant(builder, array, sizeof(*array));
}

void lay_out_globals(struct program_builder *builder)
{
	struct compiler *compiler = builder->compiler;
	give_exports_buckets(compiler);
	vector_each(global, &compiler->globals) {
		(*global)->storage = pool_allocate(compiler, sizeof(struct storage));
		try_sharding(builder, *global);
	}
	assign_locks(compiler);
	builder->program->globals_bytes = compiler->script->lock_count * (uint32_t)sizeof(struct script_lock);
	vector_each(global, &compiler->globals)
		if ((*global)->access && !(*global)->as_array && !is_fixed(*global))
			place_scalar(builder, *global);
	vector_each(global, &compiler->globals)
		if ((*global)->access && (*global)->as_array)
			place_array(builder, *global);
	describe_exports(compiler);
}
