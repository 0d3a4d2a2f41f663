// What a script can learn about the probed program.
#include "runtime/calls.h"
#include "runtime/sink.h"
#include "runtime/untrusted.h"

int64_t runtime_fact(struct script_context *context, int64_t fact)
{
	return host_fact(context, (enum host_fact)fact);
}

int64_t runtime_execname(struct script_context *context, char *to, int64_t capacity)
{
	char name[17] = "";
	host_execname(context, name);
	return runtime_string_copy(context, to, capacity, name);
}

static void put_site_text(struct script_context *context, struct sink *sink, uint32_t offset)
{
	const char *text = (const char *)context->shared + context->layout->site_text;
	for (; offset < SITE_TEXT_BYTES && text[offset] && sink->at != sink->end; offset++)
		sink_byte(sink, text[offset]);
}

int64_t runtime_site_text(struct script_context *context, char *to, int64_t capacity, int64_t site,
			  int64_t which)
{
	struct sink sink = sink_for_string(to, capacity);
	if ((uint64_t)site >= SITE_LIMIT)
		return sink_end_string(&sink);
	struct shared_site *entry =
		(struct shared_site *)((uint8_t *)context->shared + context->layout->sites) + site;
	if (which == SITE_POINT)
		put_site_text(context, &sink, READ_ONCE(entry->point_prefix));
	if (which == SITE_POINT && READ_ONCE(entry->point_suffix) == SITE_PREFIX_IS_ALL)
		return sink_end_string(&sink);
	put_site_text(context, &sink,
		      which == SITE_MODULE ? READ_ONCE(entry->module) : READ_ONCE(entry->name));
	if (which == SITE_POINT)
		put_site_text(context, &sink, READ_ONCE(entry->point_suffix));
	return sink_end_string(&sink);
}

int64_t runtime_user_string(struct script_context *context, char *to, int64_t capacity, uint64_t address,
			    int64_t most)
{
	if (most > capacity - 1)
		most = capacity - 1;
	int64_t length = most > 0 ? host_read_string(context, to, address, (size_t)most) : 0;
	to[length < 0 ? 0 : length] = '\0';
	return length < 0 ? runtime_bad_address(context, address) : (int64_t)to;
}

int64_t runtime_user_integer(struct script_context *context, uint64_t address, int64_t width,
			     int64_t is_signed)
{
	uint64_t value = 0;
	if (!host_read(context, &value, address, (size_t)width))
		return runtime_bad_address(context, address);
	int64_t unused_bits = 64 - 8 * width;
	return is_signed ? (int64_t)(value << unused_bits) >> unused_bits : (int64_t)value;
}
