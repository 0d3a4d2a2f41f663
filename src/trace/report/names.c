#include "trace/report/names.h"

#include <inttypes.h>
#include <string.h>

#include "base/memory.h"
#include "base/scoped.h"
#include "base/table.h"
#include "base/text.h"
#include "trace/report/profile.h"

// The length of the printable character, other than ASCII, that begins here; or 0.
static size_t wide_character_at(const unsigned char *bytes, size_t size)
{
	uint32_t code;
	size_t length = utf8_read(bytes, size, &code);
	return length > 1 && !character_is_control(code) ? length : 0;
}

char *bytes_escaped(const void *bytes, size_t size, const char *also)
{
	static const char digits[] = "0123456789abcdef";
	const unsigned char *in = bytes;
	char *copy = allocate(size + 1, 4), *out = copy;
	for (size_t i = 0; i < size;) {
		bool is_plain = in[i] >= ' ' && in[i] < 0x7f && in[i] != '\\' &&
				!(*also && strchr(also, in[i])) && (in[i] != ' ' || (i > 0 && i < size - 1));
		size_t length = is_plain ? 1 : wide_character_at(in + i, size - i);
		if (length) {
			out = mempcpy(out, in + i, length);
			i += length;
		} else {
			out = mempcpy(out, (char[]){ '\\', 'x', digits[in[i] >> 4], digits[in[i] & 15] }, 4);
			i++;
		}
	}
	return reallocate(copy, (size_t)(out - copy) + 1, 1);
}

char *name_escaped(const char *name)
{
	return bytes_escaped(name, strlen(name), "");
}

char *name_shortened(const char *name, const char *also)
{
	size_t size = strnlen(name, LABEL_MOST_BYTES);
	char *shown = bytes_escaped(name, size, also);
	if (!name[size])
		return shown;
	char *marked = text_format("%s...", shown);
	free(shown);
	return marked;
}

enum detail { NAME_ONLY, WITH_MODULE, WITH_ADDRESS, WITH_INDEX };

static char *label_with(const struct trace *trace, size_t index, enum detail detail, const char *also)
{
	const struct trace_function *function = &trace->functions[index];
	if (detail == NAME_ONLY)
		return name_shortened(*function->name ? function->name : "(unnamed)", also);
	scoped_memory char *name = label_with(trace, index, NAME_ONLY, also);
	scoped_memory char *module = name_shortened(basename(function->module), also);
	if (detail == WITH_MODULE)
		return text_format("%s (%s)", name, module);
	if (detail == WITH_ADDRESS)
		return text_format("%s (%s+0x%" PRIx64 ")", name, module, function->address);
	// No name can imitate this, since its backslashes are escaped.
	return text_format("%s (%s+0x%" PRIx64 ")\\%zu", name, module, function->address, index);
}

static bool find_ambiguous(char **labels, size_t count, bool *is_ambiguous)
{
	htab_t seen = table_by_text(count, NULL);
	bool any = false;
	for (size_t i = 0; i < count; i++) {
		void **slot = htab_find_slot(seen, &labels[i], INSERT);
		is_ambiguous[i] = *slot || strcmp(labels[i], label_of(NULL, FUNCTION_NONE)) == 0 ||
				  strcmp(labels[i], label_of(NULL, FUNCTION_DEEPER)) == 0;
		if (*slot)
			is_ambiguous[(char **)*slot - labels] = true;
		*slot = &labels[i];
		any |= is_ambiguous[i];
	}
	htab_delete(seen);
	return any;
}

char **labels_create(const struct trace *trace, const char *also)
{
	size_t count = trace->function_count;
	char **labels = allocate(count + 1, sizeof(*labels));
	scoped_memory bool *is_ambiguous = allocate(count + 1, sizeof(*is_ambiguous));
	for (size_t i = 0; i < count; i++)
		labels[i] = label_with(trace, i, NAME_ONLY, also);
	for (enum detail detail = WITH_MODULE;
	     detail <= WITH_INDEX && find_ambiguous(labels, count, is_ambiguous); detail++) {
		for (size_t i = 0; i < count; i++) {
			if (is_ambiguous[i]) {
				free(labels[i]);
				labels[i] = label_with(trace, i, detail, also);
			}
		}
	}
	return labels;
}

void labels_free(char **labels)
{
	for (char **label = labels; label && *label; label++)
		free(*label);
	free(labels);
}

const char *label_of(char *const *labels, uint32_t function)
{
	return function == FUNCTION_NONE     ? "(no caller)"
	       : function == FUNCTION_DEEPER ? "(deeper calls)"
					     : labels[function];
}
