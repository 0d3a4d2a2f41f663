// Uses the services that need no running program.
#include <time.h>
#include <unistd.h>

#include "checks.h"
#include "drsyms.h"
#include "drtable.h"
#include "drvector.h"
#include "hashtable.h"

#define READ_WRITE (DR_MEMPROT_READ | DR_MEMPROT_WRITE)

static void text(void)
{
	static char out[3000];
	CHECK(dr_snprintf(out, 99, PFX " " PIFX " %%p %5.2f %s", (void *)0xab, 0xcdL, 1.5, "x") == 34);
	CHECK_TEXT(out, "0x00000000000000ab 0xcd %p  1.50 x");
	memcpy(out, "......", 7);
	CHECK(dr_snprintf(out, 4, "%d", 1234) == 4);
	CHECK_TEXT(out, "1234..");
	CHECK(dr_snprintf(out, 3, "%d", 9876) == -1);
	CHECK_TEXT(out, "9874..");
	CHECK(dr_snprintf(out, sizeof(out), "%2000d" PFX, 7, NULL) == 2018 && strlen(out) == 2018);

	int number = 0;
	void *pointer = NULL;
	CHECK(dr_sscanf("-12 0xff word", "%d " PFX " %3s", &number, &pointer, out) == 3);
	CHECK(number == -12 && pointer == (void *)0xff && dr_sscanf("", "%d", &number) == 0);
	CHECK_TEXT(out, "wor");
	const char *rest = " one\t'two words' `` overlong\r\n";
	for (const char *const *wanted = (const char *[]){ "one", "two wor", "", "overlon", NULL }; *wanted;
	     wanted++) {
		CHECK((rest = dr_get_token(rest, out, 8)));
		CHECK_TEXT(out, *wanted);
	}
	CHECK(!dr_get_token(rest, out, 8));
}

static void files(void)
{
	char bytes[8] = "";
	uint64 size = 0;
	CHECK(dr_create_dir("a folder") && !dr_create_dir("a folder") && dr_directory_exists("a folder"));
	CHECK(dr_open_file("a folder/one", DR_FILE_READ) == INVALID_FILE);
	file_t file = dr_open_file("a folder/one", DR_FILE_WRITE_REQUIRE_NEW);
	CHECK(dr_open_file("a folder/one", DR_FILE_WRITE_REQUIRE_NEW) == INVALID_FILE);
	CHECK(dr_write_file(file, "abc", 3) == 3 && dr_file_tell(file) == 3);
	file_t appending = dr_open_file("a folder/one", DR_FILE_WRITE_APPEND | DR_FILE_WRITE_ONLY);
	CHECK(dr_fprintf(appending, "%d", 45) == 2 && dr_read_file(appending, bytes, 1) < 0);
	file_t copy = dr_dup_file_handle(file);
	dr_close_file(file);
	CHECK(dr_file_size(copy, &size) && size == 5);
	CHECK(dr_file_seek(copy, -4, DR_SEEK_END) && dr_read_file(copy, bytes, 7) == 4);
	CHECK_TEXT(bytes, "bc45");
	for (uint flags = 0; flags <= DR_MAP_CACHE_REACHABLE; flags += DR_MAP_CACHE_REACHABLE) {
		size_t length = 5;
		char *map = dr_map_file(copy, &length, 0, NULL, READ_WRITE, flags);
		CHECK(map && map[0]++ == (flags ? 'b' : 'a') && dr_unmap_file(map, length));
	}
	dr_close_file(dr_open_file("a folder/two", DR_FILE_WRITE_OVERWRITE));
	CHECK(!dr_rename_file("a folder/one", "a folder/two", false));
	CHECK(dr_rename_file("a folder/one", "a folder/two", true) && !dr_file_exists("a folder/one"));
	CHECK(!dr_delete_dir("a folder") && dr_delete_file("a folder/two") && dr_delete_dir("a folder"));
	CHECK(!dr_get_current_directory(bytes, 2));
	for (int i = 0; i < 200; i++)
		CHECK(dr_dup_file_handle(copy) > 100);
}

static bool is_near(const void *address)
{
	return labs((const char *)address - (const char *)&own_id) < INT32_MAX;
}

static void memory(void)
{
	byte *pages = dr_raw_mem_alloc(3 * 4096, READ_WRITE, NULL), *base = NULL, bytes[16];
	size_t size = 0;
	uint prot = 0;
	CHECK(!dr_raw_mem_alloc(4096, READ_WRITE, pages));
	CHECK(dr_memory_protect(pages + 4100, 10, DR_MEMPROT_READ) && dr_raw_mem_free(pages + 8192, 4096));
	CHECK(dr_safe_read(pages + 8192 - 5, 16, bytes, &size) == false && size == 5);
	CHECK(dr_safe_write(pages + 4096 - 3, 16, "0123456789abcdef", &size) == false && size == 3);
	CHECK(dr_safe_read(pages + 4095, 1, bytes, NULL) && bytes[0] == '2' &&
	      !dr_safe_read(NULL, 1, bytes, NULL));
	for (size_t wanted = 0; wanted <= sizeof(bytes); wanted++)
		for (size_t there = 0; there <= sizeof(bytes); there++) {
			memset(bytes, 1, sizeof(bytes));
			CHECK(dr_safe_read(pages + 8192 - there, wanted, bytes, &size) == (wanted <= there));
			CHECK(size == (wanted < there ? wanted : there) && !memchr(bytes, 1, size) &&
			      !memchr(bytes + size, 0, sizeof(bytes) - size));
		}
	CHECK(dr_memory_is_readable(pages, 8192) && !dr_memory_is_readable(pages + 1, 8192));
	CHECK(dr_query_memory(pages + 5000, &base, &size, &prot));
	CHECK(base == pages + 4096 && size == 4096 && prot == DR_MEMPROT_READ);
	dr_mem_info_t info;
	CHECK(!dr_query_memory(NULL, NULL, NULL, NULL) && dr_query_memory_ex(NULL, &info) &&
	      info.type == DR_MEMTYPE_FREE);
	CHECK(dr_query_memory_ex(program_symbol("target"), &info) && info.type == DR_MEMTYPE_IMAGE);
	CHECK(info.prot == (DR_MEMPROT_READ | DR_MEMPROT_EXEC));

	byte *block = dr_global_alloc(100), *code = dr_nonheap_alloc(1, READ_WRITE | DR_MEMPROT_EXEC);
	CHECK(is_near(block) && is_near(code) && dr_memory_is_dr_internal(block) &&
	      !dr_memory_is_dr_internal(pages));
	CHECK(dr_memory_is_in_client((byte *)memory) && !dr_memory_is_in_client(block));
	memcpy(code, (byte[]){ 0xb8, 7, 0, 0, 0, 0xc3 }, 6); // mov $7, %eax; ret
	CHECK(((int (*)(void))code)() == 7);
	dr_nonheap_free(code, 1);
	dr_global_free(block, 100);
	dr_alloc_flags_t low = DR_ALLOC_NON_HEAP | DR_ALLOC_LOW_2GB,
			 fixed = DR_ALLOC_NON_HEAP | DR_ALLOC_FIXED_LOCATION;
	block = dr_custom_alloc(NULL, low, 10, READ_WRITE, NULL);
	CHECK(block && (uintptr_t)block < INT32_MAX && dr_custom_free(NULL, low, block, 10));
	CHECK(dr_custom_alloc(NULL, fixed, 10, READ_WRITE, block) == block);
}

static void facts(void)
{
	char value[20] = "";
	uint64 number = 0;
	CHECK(dr_get_integer_option("stderr_mask", &number) && number == 0xc && dr_is_notify_on());
	CHECK(dr_get_integer_option("follow_children", &number) && !number &&
	      !dr_get_integer_option("logdir", &number));
	CHECK(dr_get_string_option("logdir", value, sizeof(value)) &&
	      !dr_get_string_option("none", value, 9));
	CHECK_TEXT(value, "/usr");
	int argc = 0;
	const char **argv = NULL;
	CHECK(dr_get_option_array(own_id, &argc, &argv) && argc == 3 &&
	      !dr_get_option_array(own_id + 1, &argc, &argv));
	CHECK_TEXT(argv[2], "two words");
	CHECK(strstr(dr_get_options(own_id), "two words") &&
	      memcmp(dr_get_client_base(own_id), "\177ELF", 4) == 0);
	CHECK_TEXT(strrchr(dr_get_client_path(own_id), '/'), "/libservices.so");
	CHECK_TEXT(dr_get_application_name(), "hosted");
	dr_app_arg_t args[3];
	CHECK(dr_num_app_args() == 2 && dr_get_app_args(args, 3) == 2);
	CHECK_TEXT(dr_app_arg_as_cstring(&args[1], value, sizeof(value)), "plain");
	CHECK(dr_get_process_id() == getpid() && dr_get_thread_id(dr_get_current_drcontext()) == getpid());
	CHECK(!dr_attached_midrun() && dr_running_under_dynamorio());

	dr_time_t now;
	dr_get_time(&now);
	struct tm parts = { .tm_year = now.year - 1900,
			    .tm_mon = now.month - 1,
			    .tm_mday = now.day,
			    .tm_hour = now.hour,
			    .tm_min = now.minute,
			    .tm_sec = now.second };
	CHECK(labs(timegm(&parts) - time(NULL)) < 60 && parts.tm_wday == (int)now.day_of_week);
	parts = (struct tm){ .tm_year = 1601 - 1900, .tm_mday = 1 };
	CHECK(labs(timegm(&parts) + (long)dr_get_milliseconds() / 1000 - time(NULL)) < 60);
	dr_set_random_seed(5);
	int seen[10] = { 0 };
	for (int i = 0; i < 10000; i++)
		seen[dr_get_random_value(10)]++;
	for (int i = 0; i < 10; i++)
		CHECK(abs(seen[i] - 1000) < 150);
	uint seed = dr_get_random_seed(), next = dr_get_random_value(UINT32_MAX);
	dr_set_random_seed(seed);
	CHECK(dr_get_random_value(UINT32_MAX) == next);

	__builtin_cpu_init();
	CHECK(proc_has_feature(FEATURE_SSE2) && proc_avx_enabled() == !!__builtin_cpu_supports("avx"));
	CHECK(proc_has_feature(FEATURE_BMI2) == !!__builtin_cpu_supports("bmi2"));
	dr_printf("%u %u %u\n", proc_get_family(), proc_get_model(), proc_get_stepping());
	byte *start = NULL, *end = NULL;
	dr_auxlib_handle_t library = dr_load_aux_library("libm.so.6", &start, &end);
	double (*root)(double) = (double (*)(double))dr_lookup_aux_library_routine(library, "sqrt");
	CHECK((byte *)root > start && (byte *)root < end && root(9) == 3 && dr_unload_aux_library(library));
}

static void modules(void)
{
	module_data_t *found = dr_lookup_module(program_symbol("target")),
		      *program = dr_copy_module_data(found);
	dr_free_module_data(found);
	CHECK(!dr_lookup_module(NULL) && !dr_lookup_module_by_name("absent") && !program_symbol("absent"));
	CHECK(dr_module_contains_addr(program, program_symbol("progress")) &&
	      !dr_module_contains_addr(program, program->end));
	dr_printf("%s %s %lu %#lx\n", dr_module_preferred_name(program), program->full_path,
		  program->names.inode, program->entry_point - program->start);
	for (const module_segment_data_t *it = program->segments;
	     it < program->segments + program->num_segments; it++)
		dr_printf("segment %#lx %#lx %#lx %u\n", it->start - program->start, it->end - program->start,
			  it->offset, it->prot);
	dr_symbol_export_iterator_t *exports = dr_symbol_export_iterator_start(program->handle);
	while (dr_symbol_export_iterator_hasnext(exports)) {
		dr_symbol_export_t *it = dr_symbol_export_iterator_next(exports);
		dr_export_info_t info;
		CHECK(dr_get_proc_address_ex(program->handle, it->name, &info, sizeof(info)) &&
		      (app_pc)info.address == it->addr);
		dr_printf("export %s %lx\n", it->name, it->addr - program->start);
	}
	dr_symbol_export_iterator_stop(exports);
	dr_symbol_import_iterator_t *imports = dr_symbol_import_iterator_start(program->handle, NULL);
	while (dr_symbol_import_iterator_hasnext(imports))
		dr_printf("import %s\n", dr_symbol_import_iterator_next(imports)->name);
	dr_symbol_import_iterator_stop(imports);
	int times_seen = 0;
	dr_module_iterator_t *all = dr_module_iterator_start();
	for (; dr_module_iterator_hasnext(all); dr_free_module_data(found))
		times_seen += (found = dr_module_iterator_next(all))->start == program->start;
	dr_module_iterator_stop(all);
	CHECK(times_seen == 1);
	dr_free_module_data(program);
}

static uintptr_t freed;

static void note_freed(void *payload)
{
	freed += (uintptr_t)payload;
}

// Random changes, against an array.
static void check_hashtable(hash_type_t type)
{
	enum { KEYS = 500 };
	uintptr_t model[KEYS] = { 0 };
	hashtable_t table;
	hashtable_init_ex(&table, 0, type, type != HASH_INTPTR, true, note_freed, NULL, NULL);
	for (uintptr_t step = 1; step < 20000; step++) {
		uintptr_t at = dr_get_random_value(KEYS), former = model[at];
		char name[20];
		dr_snprintf(name, sizeof(name), type == HASH_STRING_NOCASE && step % 2 ? "KEY%lu" : "key%lu",
			    at);
		void *key = type == HASH_INTPTR ? (void *)(at * 4096) : name;
		CHECK((uintptr_t)hashtable_lookup(&table, key) == former);
		freed = 0;
		if (step % 3 == 0) {
			CHECK(hashtable_add(&table, key, (void *)step) == !former);
			model[at] = former ?: step;
		} else if (step % 3 == 1) {
			CHECK((uintptr_t)hashtable_add_replace(&table, key, (void *)step) == former &&
			      !freed);
			model[at] = step;
		} else {
			CHECK(hashtable_remove(&table, key) == !!former && freed == former);
			model[at] = 0;
		}
	}
	if (type == HASH_INTPTR) {
		CHECK(hashtable_remove_range(&table, (void *)4096, (void *)(101 * 4096L)));
		memset(model + 1, 0, 100 * sizeof(model[0]));
	}
	freed = 0;
	for (size_t i = 0; i < KEYS; i++)
		freed -= 2 * model[i];
	CHECK(table.entries <= HASHTABLE_SIZE(table.table_bits));
	hashtable_apply_to_all_payloads(&table, note_freed);
	hashtable_delete(&table);
	CHECK(!freed);
}

static bool count_entry(ptr_uint_t index, void *entry, void *count)
{
	CHECK(*(ptr_uint_t *)entry == index);
	return ++*(size_t *)count;
}

static void containers(void)
{
	dr_set_random_seed(1);
	for (hash_type_t type = HASH_INTPTR; type < HASH_CUSTOM; type++)
		check_hashtable(type);

	drvector_t vector;
	CHECK(drvector_init(&vector, 0, true, note_freed) && drvector_set_entry(&vector, 50, (void *)7));
	for (int i = 0; i < 100; i++)
		CHECK(drvector_append(&vector, (void *)1));
	CHECK(vector.entries == 151 && drvector_get_entry(&vector, 50) == (void *)7);
	CHECK(!drvector_get_entry(&vector, 3) && !drvector_get_entry(&vector, 151));
	CHECK(drvector_delete(&vector) && freed == 107);

	void *table = drtable_create(2, 24, DRTABLE_MEM_REACHABLE, true, NULL);
	size_t total = 0, visited = 0;
	for (ptr_uint_t count = 1, index; count < 200; total += count++) {
		byte *first = drtable_alloc(table, count, &index);
		CHECK(is_near(first) && drtable_get_index(table, first) == index);
		for (ptr_uint_t i = 0; i < count; i++) {
			CHECK(drtable_get_entry(table, index + i) == first + 24 * i);
			*(ptr_uint_t *)(first + 24 * i) = index + i;
		}
	}
	drtable_iterate(table, &visited, count_entry);
	CHECK(visited == total && drtable_num_entries(table) == total);
	CHECK(drtable_get_index(table, &total) == DRTABLE_INVALID_INDEX && !drtable_alloc(table, -1, NULL));
	drtable_destroy(table, NULL);
}

static bool print_symbol(const char *name, size_t offset, void *path)
{
	CHECK(drsym_free_resources(path) == DRSYM_ERROR_RECURSIVE);
	dr_printf("symbol %s %zx\n", name, offset);
	return true;
}

static bool print_line(drsym_line_info_t *line, void *unused)
{
	(void)unused;
	dr_printf("line %lu %#zx\n", line->line, line->line_addr);
	return true;
}

// The arguments are a file, and names to find in it.
static void symbols(void)
{
	const char *path = arguments[0];
	char name[200], file[MAXIMUM_PATH];
	size_t offset = 0;
	drsym_info_t info = { sizeof(info), .name = name, .name_size = sizeof(name), .file = file,
			      .file_size = sizeof(file) };
	CHECK(drsym_init(0) == DRSYM_SUCCESS && drsym_module_has_symbols(path) == DRSYM_SUCCESS);
	CHECK(drsym_lookup_symbol(path, "absent", &offset, 0) == DRSYM_ERROR_SYMBOL_NOT_FOUND);
	CHECK(drsym_lookup_address(path, 1L << 40, &info, 0) == DRSYM_ERROR_SYMBOL_NOT_FOUND);
	CHECK(drsym_lookup_address("/", 0, &info, 0) == DRSYM_ERROR_LOAD_FAILED);
	for (const char **wanted = arguments + 1; *wanted; wanted++) {
		CHECK(drsym_lookup_symbol(path, *wanted, &offset, DRSYM_DEMANGLE) == DRSYM_SUCCESS);
		bool has_line =
			drsym_lookup_address(path, offset + 1, &info, DRSYM_DEMANGLE) == DRSYM_SUCCESS;
		CHECK(info.start_offs == offset && info.name_available_size == strlen(name));
		dr_printf("found %s %zx %s:%lu\n", name, offset, has_line ? file : "", info.line);
	}
	CHECK(drsym_enumerate_symbols(path, print_symbol, (void *)path, DRSYM_LEAVE_MANGLED) ==
	      DRSYM_SUCCESS);
	CHECK(drsym_enumerate_lines(path, print_line, NULL) == DRSYM_SUCCESS);
	CHECK(drsym_demangle_symbol(name, 5, "_ZN1aIN1bIiEEEltEi", DRSYM_DEMANGLE) ==
	      sizeof("a<>::operator<"));
	CHECK_TEXT(name, "a<>:");
	CHECK(drsym_free_resources(path) == DRSYM_SUCCESS && drsym_exit() == DRSYM_SUCCESS);
	CHECK(drsym_exit() == DRSYM_ERROR);
}

// The argument is the call that is to be named.
static void misuse(void)
{
	dr_set_client_name("Clumsy", "https://example.com/bugs");
	void *mutex = dr_mutex_create();
	if (strcmp(arguments[0], "dr_mutex_unlock") == 0)
		dr_mutex_unlock(mutex);
	dr_mutex_lock(mutex);
	if (strcmp(arguments[0], "dr_mutex_lock") == 0)
		dr_mutex_lock(mutex);
	if (strcmp(arguments[0], "dr_register_exit_event") == 0)
		dr_register_exit_event(NULL);
	if (strcmp(arguments[0], "dr_get_tls_field") == 0)
		dr_get_tls_field(NULL);
	if (strcmp(arguments[0], "dr_get_mcontext") == 0)
		dr_get_mcontext(dr_get_current_drcontext(), &(dr_mcontext_t){ .flags = DR_MC_ALL });
	if (strcmp(arguments[0], "dr_set_mcontext") == 0)
		dr_set_mcontext(dr_get_current_drcontext(),
				&(dr_mcontext_t){ .size = sizeof(dr_mcontext_t) });
	if (strcmp(arguments[0], "dr_get_options") == 0)
		dr_get_options(own_id + 1);
	if (strcmp(arguments[0], "dr_open_file") == 0)
		dr_open_file("file", DR_FILE_WRITE_APPEND | DR_FILE_WRITE_OVERWRITE);
	if (strcmp(arguments[0], "dr_custom_alloc") == 0)
		dr_custom_alloc(NULL, DR_ALLOC_LOW_2GB, 1, 0, NULL);
	if (strcmp(arguments[0], "drsym_module_has_symbols") == 0)
		drsym_module_has_symbols("file");
	if (strcmp(arguments[0], "drmgr_exit") == 0)
		drmgr_exit();
}

DR_EXPORT void dr_client_main(client_id_t id, int argc, const char *argv[])
{
	static const struct mode modes[] = { MODE(text),    MODE(files),   MODE(memory),
					     MODE(facts),   MODE(modules), MODE(containers),
					     MODE(symbols), MODE(misuse),  { 0 } };
	(void)argc;
	run_mode(modes, id, argv);
}
