// `drrun -t inscount`. Each block has a counter. From the second thread on, each thread has an array of its
// own for those, so no count is lost and no cache line is shared. Blocks past the array's end, and all once a
// thread has no room for one, are counted with a locked add. Functions are looked up only at the end.
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "client/tools/inscount/blocks.h"
#include "drreg.h"
#include "drx.h"
#include "hashtable.h"

enum { ARRAY_BLOCKS = 1 << 20, ARRAY_BYTES = ARRAY_BLOCKS * sizeof(uint64_t), STATUS_FAILED = 125 };

static size_t top = 30;
static const char *folder;
static int array_field;
static int threads_begun, lacks_an_array, has_dropped_arrays;

// Under `lock`.
static void *lock;
static block_list blocks;
static hashtable_t by_start;
static VECTOR(module_data_t *) modules;

__attribute__((noreturn)) static void give_up(const char *complaint, const char *detail)
{
	dr_fprintf(STDERR, "inscount: %s%s\n", complaint, detail);
	dr_abort_with_code(STATUS_FAILED);
}

static void module_loaded(void *drcontext, const module_data_t *module, bool is_loaded)
{
	(void)drcontext, (void)is_loaded;
	dr_mutex_lock(lock);
	vector_push(&modules, dr_copy_module_data(module));
	dr_mutex_unlock(lock);
}

// Its blocks still need it for the report.
static void module_unloaded(void *drcontext, const module_data_t *module)
{
	(void)drcontext;
	dr_mutex_lock(lock);
	for (size_t i = modules.count; i-- > 0;)
		if (modules.items[i]->start == module->start)
			modules.items[i] = modules.items[--modules.count];
	dr_mutex_unlock(lock);
}

static const module_data_t *module_holding(app_pc address)
{
	vector_each(module, &modules)
		if (address >= (*module)->start && address < (*module)->end)
			return *module;
	return NULL;
}

static bool is_same(const struct block *a, const struct block *b)
{
	return a && a->module == b->module && a->length_count == b->length_count &&
	       memcmp(a->lengths, b->lengths, a->length_count) == 0;
}

static struct block *block_for(void *drcontext, app_pc start, instrlist_t *list)
{
	struct block *block = allocate(1, sizeof(*block) + drx_instrlist_app_size(list));
	block->start = start;
	for (instr_t *instr = instrlist_first_app(list); instr; instr = instr_get_next_app(instr))
		block->lengths[block->length_count++] = (uint8_t)instr_length(drcontext, instr);
	dr_mutex_lock(lock);
	block->module = module_holding(start);
	struct block *known = hashtable_lookup(&by_start, start);
	if (is_same(known, block)) {
		free(block);
	} else {
		block->number = (uint32_t)blocks.count;
		known = *vector_push(&blocks, block);
		hashtable_add_replace(&by_start, start, block);
	}
	dr_mutex_unlock(lock);
	return known;
}

static void insert_increment(void *drcontext, instrlist_t *list, instr_t *where, opnd_t counter)
{
	if (drx_aflags_are_dead(where)) {
		drreg_reserve_aflags(drcontext, list, where);
		instrlist_meta_preinsert(list, where, INSTR_CREATE_inc(drcontext, counter));
		drreg_unreserve_aflags(drcontext, list, where);
		return;
	}
	reg_id_t runs;
	drreg_reserve_register(drcontext, list, where, NULL, &runs);
	opnd_t value = opnd_create_reg(runs);
	instrlist_meta_preinsert(list, where, XINST_CREATE_load(drcontext, value, counter));
	instrlist_meta_preinsert(list, where, XINST_CREATE_add(drcontext, value, OPND_CREATE_INT8(1)));
	instrlist_meta_preinsert(list, where, XINST_CREATE_store(drcontext, counter, value));
	drreg_unreserve_register(drcontext, list, where, runs);
}

static dr_emit_flags_t insert(void *drcontext, void *tag, instrlist_t *list, instr_t *instr, bool for_trace,
			      bool translating, void *user_data)
{
	(void)for_trace, (void)translating, (void)user_data;
	if (!drmgr_is_first_instr(drcontext, instr))
		return DR_EMIT_DEFAULT;
	struct block *block = block_for(drcontext, dr_fragment_app_pc(tag), list);
	bool is_alone = dr_atomic_load32(&threads_begun) == 1;
	if (is_alone || block->number >= ARRAY_BLOCKS || dr_atomic_load32(&lacks_an_array)) {
		drx_insert_counter_update(drcontext, list, instr, SPILL_SLOT_1, &block->direct_runs, 1,
					  DRX_COUNTER_64BIT | (is_alone ? 0 : DRX_COUNTER_LOCK));
		return DR_EMIT_DEFAULT;
	}
	reg_id_t array;
	drreg_reserve_register(drcontext, list, instr, NULL, &array);
	drmgr_insert_read_tls_field(drcontext, array_field, list, instr, array);
	insert_increment(drcontext, list, instr,
			 OPND_CREATE_MEM64(array, (int)(block->number * sizeof(uint64_t))));
	drreg_unreserve_register(drcontext, list, instr, array);
	return DR_EMIT_DEFAULT;
}

static void drop_blocks(void)
{
	// After an attach the cache may have yet to start.
	if (blocks.count)
		dr_unlink_flush_region(NULL, SIZE_MAX);
}

// NULL once no code reads any.
static void *map_array(void)
{
	if (dr_atomic_load32(&has_dropped_arrays))
		return NULL;
	void *array = mmap(NULL, ARRAY_BYTES, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (array != MAP_FAILED) {
		madvise(array, ARRAY_BYTES, MADV_WIPEONFORK);
		return array;
	}
	dr_atomic_store32(&lacks_an_array, true);
	drop_blocks();
	dr_atomic_store32(&has_dropped_arrays, true);
	return NULL;
}

static void thread_begins(void *drcontext)
{
	drmgr_set_tls_field(drcontext, array_field, map_array());
	if (dr_atomic_add32_return_sum(&threads_begun, 1) == 2)
		drop_blocks();
}

static void thread_ends(void *drcontext)
{
	uint64_t *array = drmgr_get_tls_field(drcontext, array_field);
	if (!array)
		return;
	dr_mutex_lock(lock);
	vector_each(block, &blocks)
		if ((*block)->number < ARRAY_BLOCKS)
			(*block)->runs += array[(*block)->number];
	dr_mutex_unlock(lock);
	munmap(array, ARRAY_BYTES);
}

static void forked(void *drcontext)
{
	(void)drcontext;
	vector_each(block, &blocks)
		(*block)->runs = (*block)->direct_runs = 0;
}

static void process_ends(void)
{
	file_t file = folder ? drx_open_unique_appid_file(folder, dr_get_process_id(), "inscount", "txt", 0,
							  NULL, 0)
			     : STDERR;
	if (file == INVALID_FILE) {
		dr_fprintf(STDERR, "inscount: cannot create a file in %s\n", folder);
		file = STDERR;
	}
	report_by_function(file, &blocks, top);
	drx_exit();
}

static void read_options(int argc, const char *argv[])
{
	for (int i = 1; i < argc; i += 2) {
		bool is_top = strcmp(argv[i], "-top") == 0;
		if (!is_top && strcmp(argv[i], "-logdir") != 0)
			give_up("the options are -top N and -logdir FOLDER, and not ", argv[i]);
		const char *value = argv[i + 1];
		if (i + 1 == argc)
			give_up("a value must follow ", argv[i]);
		if (is_top && (!*value || value[strspn(value, "0123456789")]))
			give_up("-top needs a number, and not ", value);
		if (is_top)
			top = strtoul(value, NULL, 10);
		else if (!dr_directory_exists(value) || !(folder = realpath(value, NULL)))
			give_up("-logdir: there is no folder ", value);
	}
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	(void)id;
	read_options(argc, argv);
	// Under `ulimit -v` the arrays would take what the program needs.
	struct rlimit space;
	lacks_an_array = has_dropped_arrays =
		getrlimit(RLIMIT_AS, &space) == 0 && space.rlim_cur != RLIM_INFINITY;
	lock = dr_mutex_create();
	hashtable_init_ex(&by_start, 12, HASH_INTPTR, false, false, NULL, NULL, NULL);
	drx_init();
	array_field = drmgr_register_tls_field();
	drmgr_register_module_load_event(module_loaded);
	drmgr_register_module_unload_event(module_unloaded);
	drmgr_register_thread_init_event(thread_begins);
	drmgr_register_thread_exit_event(thread_ends);
	drmgr_register_bb_instrumentation_event(NULL, insert, NULL);
	dr_register_fork_init_event(forked);
	drmgr_register_exit_event(process_ends);
}
