#include "client/ext/drcovlib/table.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TABLE_VERSION = 5, LONGEST_CUSTOM_TEXT = 1 << 20 };

struct custom_column custom_column;

drcovlib_status_t drmodtrack_add_custom_data(void *(*load)(module_data_t *module, int segment),
					     int (*print)(void *data, char *buffer, size_t size),
					     const char *(*parse)(const char *text, void **data),
					     void (*release)(void *data))
{
	if ((load && custom_column.load) || (parse && custom_column.parse))
		return DRCOVLIB_ERROR;
	custom_column = (struct custom_column){ load, print, parse, release };
	return DRCOVLIB_SUCCESS;
}

void segment_table_add(segment_table *table, struct segment_row row, const char *path, size_t length)
{
	row.info.struct_size = sizeof(row.info);
	row.info.index = (uint)table->count;
	row.info.path = memcpy(allocate(length < MAXIMUM_PATH ? MAXIMUM_PATH : length + 1, 1), path, length);
	vector_push(table, row);
}

void segment_table_free(segment_table *table)
{
	vector_each(row, table) {
		if (custom_column.release && row->info.custom)
			custom_column.release(row->info.custom);
		free(row->info.path);
	}
	vector_free(table);
}

static bool print_custom(void *data, FILE *out)
{
	int length = -1;
	for (size_t size = 256; length < 0 && size <= LONGEST_CUSTOM_TEXT; size *= 4) {
		char *text = allocate(size, 1);
		if ((length = custom_column.print(data, text, size)) > 0)
			fwrite(text, 1, (size_t)length, out);
		free(text);
	}
	return length >= 0;
}

bool segment_table_print(const segment_table *table, FILE *out)
{
	fprintf(out, "Module Table: version %d, count %zu\n", TABLE_VERSION, table->count);
	fprintf(out, "Columns: id, containing_id, start, end, entry, offset, preferred_base%s, path\n",
		custom_column.print ? ", (custom fields)" : "");
	vector_each(row, table) {
		const drmodtrack_info_t *i = &row->info;
		fprintf(out, "%3u, %3u, 0x%016lx, 0x%016lx, 0x%016lx, %016lx, 0x%016lx, ", i->index,
			i->containing_index, (uint64)i->start, (uint64)i->start + i->size, (uint64)row->entry,
			i->offset, (uint64)i->preferred_base);
		if (custom_column.print && !print_custom(i->custom, out))
			return false;
		fputc(' ', out);
		// A path must not end its row.
		for (const char *c = i->path; *c; c++)
			fputc(*c == '\n' || *c == '\r' ? '?' : *c, out);
		fputc('\n', out);
	}
	return true;
}

// Takes a number and the comma after it.
static bool take_number(const char **text, int base, uint64 *number)
{
	char *end;
	*number = strtoul(*text, &end, base);
	bool is_there = end != *text && *end == ',';
	*text = end + is_there;
	return is_there;
}

static const char *after_line(const char *text)
{
	text = strchrnul(text, '\n');
	return text + !!*text;
}

static const char *parse_row(segment_table *table, const char *text)
{
	uint64 n[7];
	for (size_t i = 0; i < COUNT(n); i++)
		if (!take_number(&text, i < 2 ? 10 : 16, &n[i]))
			return NULL;
	if (n[0] != table->count || n[1] > n[0] || n[3] < n[2])
		return NULL;
	struct segment_row row = {
		.info = { .containing_index = (uint)n[1],
			  .start = (app_pc)n[2],
			  .size = n[3] - n[2],
			  .offset = n[5],
			  .preferred_base = (app_pc)n[6] },
		.entry = (app_pc)n[4],
	};
	text += *text == ' ';
	if (custom_column.parse && !(text = custom_column.parse(text, &row.info.custom)))
		return NULL;
	text += strspn(text, " ");
	segment_table_add(table, row, text, strcspn(text, "\r\n"));
	return after_line(text);
}

static const char *parse_table(segment_table *table, const char *text)
{
	static const char lead[] = "Module Table: version ", count_lead[] = " count ";
	uint64 version;
	if (strncmp(text, lead, strlen(lead)) != 0)
		return NULL;
	text += strlen(lead);
	if (!take_number(&text, 10, &version) || version != TABLE_VERSION ||
	    strncmp(text, count_lead, strlen(count_lead)) != 0)
		return NULL;
	uint64 count = strtoul(text + strlen(count_lead), NULL, 10);
	text = after_line(after_line(text));
	while (text && table->count < count)
		text = parse_row(table, text);
	return text;
}

drcovlib_status_t drmodtrack_offline_read(file_t file, const char *text, const char **next_line,
					  void **handle, uint *count)
{
	if (!handle || !count || (file == INVALID_FILE ? !text : text || next_line))
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	char *contents = NULL;
	struct stat status;
	if (!text) {
		if (fstat(file, &status))
			return DRCOVLIB_ERROR_INVALID_PARAMETER;
		text = contents = allocate((size_t)status.st_size + 1, 1);
		if (pread(file, contents, (size_t)status.st_size, 0) < 0)
			*contents = 0;
	}
	segment_table *table = allocate(1, sizeof(*table));
	const char *end = parse_table(table, text);
	if (next_line)
		*next_line = end;
	*count = (uint)table->count;
	*handle = end ? table : NULL;
	if (!end)
		drmodtrack_offline_exit(table);
	free(contents);
	return *handle ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR;
}

drcovlib_status_t drmodtrack_offline_lookup(void *handle, uint index, drmodtrack_info_t *info)
{
	const segment_table *table = handle;
	if (!table || index >= table->count || !info || info->struct_size < sizeof(*info))
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	*info = table->items[index].info;
	return DRCOVLIB_SUCCESS;
}

// Of a table, or with NULL of the running program's. To be freed; NULL if it cannot be had.
static char *text_of(const segment_table *table, size_t *length)
{
	char *text = NULL;
	FILE *out = open_memstream(&text, length);
	bool is_whole = out && (table ? segment_table_print(table, out) : modules_print(out));
	if (out && !fclose(out) && is_whole)
		return text;
	free(text);
	return NULL;
}

static drcovlib_status_t copy_text(const segment_table *table, char *buffer, size_t size, size_t *wrote)
{
	if (!buffer || !size)
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	size_t length;
	char *text = text_of(table, &length);
	if (!text)
		return DRCOVLIB_ERROR;
	if (length < size)
		memcpy(buffer, text, length + 1);
	if (length < size && wrote)
		*wrote = length + 1;
	free(text);
	return length < size ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR_BUF_TOO_SMALL;
}

drcovlib_status_t drmodtrack_offline_write(void *handle, char *buffer, size_t size, size_t *wrote)
{
	return handle ? copy_text(handle, buffer, size, wrote) : DRCOVLIB_ERROR_INVALID_PARAMETER;
}

drcovlib_status_t drmodtrack_dump_buf(char *buffer, size_t size, size_t *wrote)
{
	return copy_text(NULL, buffer, size, wrote);
}

drcovlib_status_t drmodtrack_dump(file_t file)
{
	size_t length;
	char *text = text_of(NULL, &length);
	bool is_written = text && dr_write_file(file, text, length) == (ssize_t)length;
	free(text);
	return is_written ? DRCOVLIB_SUCCESS : DRCOVLIB_ERROR;
}

drcovlib_status_t drmodtrack_offline_exit(void *handle)
{
	if (!handle)
		return DRCOVLIB_ERROR_INVALID_PARAMETER;
	segment_table_free(handle);
	free(handle);
	return DRCOVLIB_SUCCESS;
}
