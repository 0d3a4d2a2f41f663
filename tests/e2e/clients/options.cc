// Prints its options, and an instruction in the syntax that the runtime chose. At exit it reads back a table
// of modules with a column of its own.
#include "dr_api.h"
#include "drcovlib.h"
#include "droption.h"

using namespace dynamorio::droption;

// NOLINTBEGIN(cert-err58-cpp)
static droption_t<bool> quick(DROPTION_SCOPE_CLIENT, "quick", true, "Be quick", "Be very quick.");
static droption_t<unsigned> depth(DROPTION_SCOPE_CLIENT, { "depth", "d" }, 2, 1, 9, "How deep",
				  "From 1 to 9.");
static droption_t<bytesize_t> limit(DROPTION_SCOPE_CLIENT, "limit", 1 << 20, "How much", "In bytes.");
static droption_t<std::string> tags(DROPTION_SCOPE_CLIENT, "tag", DROPTION_FLAG_ACCUMULATE, "", "A tag",
				    "Many.");
static droption_t<twostring_t> pair(DROPTION_SCOPE_CLIENT, "pair", DROPTION_FLAG_INTERNAL, twostring_t(), "",
				    "");
static droption_t<double> ratio(DROPTION_SCOPE_FRONTEND, "ratio", 0.5, "For a front end", "");
static droption_t<std::string> others(DROPTION_SCOPE_CLIENT, "others",
				      DROPTION_FLAG_SWEEP | DROPTION_FLAG_ACCUMULATE | DROPTION_FLAG_INTERNAL,
				      "", "", "");
// NOLINTEND(cert-err58-cpp)

static void *load_column(module_data_t *, int segment)
{
	return reinterpret_cast<void *>(segment + 100L);
}

static int print_column(void *data, char *buffer, size_t size)
{
	return dr_snprintf(buffer, size, "%ld,", reinterpret_cast<long>(data));
}

static const char *parse_column(const char *text, void **data)
{
	char *end;
	*data = reinterpret_cast<void *>(strtol(text, &end, 10));
	return *end == ',' ? end + 1 : nullptr;
}

static void read_table_back()
{
	static char text[1 << 16], again[sizeof(text)];
	module_data_t *program = dr_get_main_module();
	drmodtrack_info_t info = {};
	info.struct_size = sizeof(info);
	uint index = 0, count = 0;
	app_pc start = nullptr;
	void *table = nullptr;
	DR_ASSERT(!drmodtrack_lookup(nullptr, program->entry_point, &index, &start) &&
		  start == program->start);
	DR_ASSERT(drmodtrack_dump_buf(text, 10, nullptr) == DRCOVLIB_ERROR_BUF_TOO_SMALL);
	DR_ASSERT(!drmodtrack_dump_buf(text, sizeof(text), nullptr));
	DR_ASSERT(!drmodtrack_offline_read(INVALID_FILE, text, nullptr, &table, &count));
	DR_ASSERT(!drmodtrack_offline_write(table, again, sizeof(again), nullptr) && !strcmp(text, again));
	DR_ASSERT(!drmodtrack_offline_lookup(table, index, &info) && !strcmp(info.path, program->full_path));
	dr_printf("column %ld\n", reinterpret_cast<long>(info.custom) - (index - info.containing_index));
	drmodtrack_offline_exit(table);
	drmodtrack_exit();
	dr_free_module_data(program);
}

DR_EXPORT void dr_client_main(client_id_t id, int, const char *[])
{
	std::string error;
	if (!dr_parse_options(id, &error, nullptr)) {
		dr_printf("%s\n%s", error.c_str(),
			  droption_parser_t::usage_short(DROPTION_SCOPE_CLIENT).c_str());
		return;
	}
	dr_printf("%d %u %lu [%s] [%s] [%s] %d\n", quick.get_value(), depth.get_value(),
		  limit.get_value().size_, tags.get_value().c_str(), pair.get_value().second.c_str(),
		  others.get_value().c_str(), depth.specified());
	byte stub[] = { 0x48, 0x8b, 0x07 };
	disassemble_with_info(GLOBAL_DCONTEXT, stub, STDOUT, false, false);
	drmodtrack_add_custom_data(load_column, print_column, parse_column, nullptr);
	drmodtrack_init();
	dr_register_exit_event(read_table_back);
}
