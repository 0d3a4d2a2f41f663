#include "control/results/prometheus.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "base/text.h"
#include "control/results/buckets.h"

// Histograms add up across series, hosts and time only where they have the same buckets. So those of a
// logarithmic one are written from 0 to here, 18 minutes in nanoseconds, even while they are empty.
#define USUAL_HIGHEST ((INT64_C(1) << 40) - 1)

enum kind { GAUGE, COUNTER, INFO, HISTOGRAM };

struct family {
	const struct exported_global *global;
	enum kind kind;
	char *name, *labels[ARRAY_MOST_KEYS];
	int64_t lowest, highest; // of the bounds that are written
};

static bool ends_in(const char *text, const char *end)
{
	return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

// The one character of the language's names that Prometheus's lack.
static char *without_dollars(char *name)
{
	for (char *dollar = name; (dollar = strchr(dollar, '$'));)
		*dollar = '_';
	return name;
}

static enum kind kind_of(const struct exported_global *global)
{
	if (global->array.value != ARRAY_OF_INTEGERS)
		return global->array.value == ARRAY_OF_STRINGS ? INFO : HISTOGRAM;
	return global->only_rises || ends_in(global->name, "_total") ? COUNTER : GAUGE;
}

static char *name_of(const struct exported_global *global)
{
	static const char *const ends[] = {
		[GAUGE] = "", [COUNTER] = "_total", [INFO] = "_info", [HISTOGRAM] = ""
	};
	const char *end = ends[kind_of(global)];
	return without_dollars(
		text_format("stylet_%s%s", global->name, ends_in(global->name, end) ? "" : end));
}

static char *label_of_key(const struct family *family, uint32_t key)
{
	static const char *const reserved[] = { "le", "quantile", "value", "job", "instance" };
	const char *name = family->global->key_names[key];
	bool is_free = name && *name != '_' && !strchr(name, '$') &&
		       !(strncmp(name, "key", 3) == 0 && strlen(name) == strlen("key1"));
	for (size_t i = 0; is_free && i < COUNT(reserved); i++)
		is_free = strcmp(name, reserved[i]) != 0;
	for (uint32_t i = 0; is_free && i < key; i++)
		is_free = strcmp(name, family->labels[i]) != 0;
	return is_free ? text_copy(name) : text_format("key%u", key + 1);
}

struct claim {
	char *series;
	const char *global;
};

static int compare_claims(const void *a, const void *b)
{
	return strcmp(((const struct claim *)a)->series, ((const struct claim *)b)->series);
}

bool prometheus_check_names(const struct script *script, struct error *err)
{
	static const char *const ends[] = { "", "_bucket", "_sum", "_count" };
	VECTOR(struct claim) claims = { 0 };
	vector_each(global, &script->exports) {
		scoped_memory char *name = name_of(global);
		for (size_t i = 0; i < (kind_of(global) == HISTOGRAM ? COUNT(ends) : 1); i++)
			vector_push(&claims, { text_format("%s%s", name, ends[i]), global->name });
	}
	vector_sort(&claims, compare_claims);
	bool ok = claims.count || fail(err, "the script uses no global, so it has no metrics");
	vector_each(claim, &claims)
		if (ok && claim > claims.items && compare_claims(claim - 1, claim) == 0)
			ok = fail(err,
				  "the globals '%s' and '%s' would both give the metric %s; rename one, or "
				  "hide it with a leading _",
				  claim[-1].global, claim->global, claim->series);
	vector_each(claim, &claims)
		free(claim->series);
	vector_free(&claims);
	return ok;
}

// A byte that is not UTF-8 or that could steer a terminal becomes \xNN. So does a backslash before an x,
// since two keys must never give one series.
static void write_label_text(FILE *out, const char *text)
{
	const unsigned char *at = (const unsigned char *)text, *end = at + strlen(text);
	for (size_t length; at < end; at += length) {
		uint32_t code;
		length = utf8_read(at, (size_t)(end - at), &code);
		if (*at == '\n' || *at == '"' || (*at == '\\' && at[1] != 'x')) {
			fprintf(out, "\\%c", *at == '\n' ? 'n' : *at);
		} else if (!length || *at == '\\' || (character_is_control(code) && code != '\t')) {
			fprintf(out, "\\\\x%02x", *at);
			length = 1;
		} else {
			fwrite(at, 1, length, out);
		}
	}
}

static void write_label(FILE *out, bool is_first, const char *name, struct snapshot_value value)
{
	fprintf(out, "%c%s=\"", is_first ? '{' : ',', name);
	if (value.text)
		write_label_text(out, value.text);
	else
		fprintf(out, "%" PRId64, value.number);
	fputc('"', out);
}

// `label` is one more, or NULL.
static void write_sample(FILE *out, const struct family *family, const char *end,
			 const struct snapshot_row *row, const char *label, struct snapshot_value label_value,
			 int64_t number)
{
	uint32_t key_count = family->global->array.key_count;
	fprintf(out, "%s%s", family->name, end);
	for (uint32_t i = 0; i < key_count; i++)
		write_label(out, i == 0, family->labels[i], row->keys[i]);
	if (label)
		write_label(out, key_count == 0, label, label_value);
	fprintf(out, "%s %" PRId64 "\n", key_count || label ? "}" : "", number);
}

static void write_histogram(FILE *out, const struct family *family, const struct snapshot_row *row)
{
	const struct aggregate_shape *shape = &family->global->array.shape;
	struct bucket buckets[LOG_BUCKETS];
	size_t count = read_buckets(row->aggregate, shape, buckets);
	uint64_t below = 0;
	for (const struct bucket *bucket = buckets; bucket < buckets + count; bucket++) {
		below += bucket->count;
		if (bucket->high >= family->lowest && bucket->high <= family->highest &&
		    bucket->high < INT64_MAX)
			write_sample(out, family, "_bucket", row, "le",
				     (struct snapshot_value){ .number = bucket->high }, (int64_t)below);
	}
	int64_t all = count ? (int64_t)below : aggregate_value(row->aggregate, shape, AGGREGATE_COUNT);
	write_sample(out, family, "_bucket", row, "le", (struct snapshot_value){ .text = "+Inf" }, all);
	write_sample(out, family, "_sum", row, NULL, row->value,
		     aggregate_value(row->aggregate, shape, AGGREGATE_SUM));
	write_sample(out, family, "_count", row, NULL, row->value, all);
}

static void choose_bounds(struct family *family, const snapshot_rows *rows)
{
	const struct aggregate_shape *shape = &family->global->array.shape;
	family->lowest = shape->linear_count ? INT64_MIN : 0;
	family->highest = shape->linear_count ? INT64_MAX : USUAL_HIGHEST;
	vector_each(row, rows) {
		struct bucket buckets[LOG_BUCKETS];
		for (size_t i = 0, count = read_buckets(row->aggregate, shape, buckets); i < count; i++) {
			family->lowest =
				buckets[i].count ? MIN(family->lowest, buckets[i].high) : family->lowest;
			family->highest =
				buckets[i].count ? MAX(family->highest, buckets[i].high) : family->highest;
		}
	}
}

static void write_family(FILE *out, const struct exported_global *global, const snapshot_rows *rows)
{
	static const char *const types[] = {
		[GAUGE] = "gauge", [COUNTER] = "counter", [INFO] = "gauge", [HISTOGRAM] = "histogram"
	};
	struct family family = { .global = global, .kind = kind_of(global), .name = name_of(global) };
	for (uint32_t i = 0; i < global->array.key_count; i++)
		family.labels[i] = label_of_key(&family, i);
	if (family.kind == HISTOGRAM)
		choose_bounds(&family, rows);
	fprintf(out, "# HELP %s The script's global %s.\n", family.name, global->name);
	fprintf(out, "# TYPE %s %s\n", family.name, types[family.kind]);
	vector_each(row, rows) {
		if (family.kind == HISTOGRAM)
			write_histogram(out, &family, row);
		else if (family.kind == INFO)
			write_sample(out, &family, "", row, "value", row->value, 1);
		else
			write_sample(out, &family, "", row, NULL, row->value, row->value.number);
	}
	for (uint32_t i = 0; i < global->array.key_count; i++)
		free(family.labels[i]);
	free(family.name);
}

void prometheus_write(FILE *out, struct snapshot *snapshot)
{
	vector_each(table, &snapshot->tables) {
		snapshot_rows rows = snapshot_read(snapshot, table);
		write_family(out, table->global, &rows);
		snapshot_rows_free(&rows, &table->global->array);
	}
}
