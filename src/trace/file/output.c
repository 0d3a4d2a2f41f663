// The choice of how literals are coded needs zstd's wider interface, which is why it is linked statically.
#define ZSTD_STATIC_LINKING_ONLY
#include "trace/file/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"

struct kept_segment {
	struct kept_segment *next;
	uint64_t calls;
	size_t size;
	uint8_t bytes[];
};

static void stop(struct output *output)
{
	if (output->has_failed)
		return;
	output->has_failed = true;
	fail_os(&output->failure, "cannot write the trace %s", output->path);
}

// What a failed write leaves behind reads as a cut segment.
static bool append(struct output *output, const void *bytes, size_t size)
{
	for (size_t done = 0; done < size && !output->has_failed;) {
		ssize_t written = write(output->fd, (const char *)bytes + done, size - done);
		if (written >= 0) {
			done += (size_t)written;
			output->file_bytes += (uint64_t)written;
		} else if (errno != EINTR) {
			stop(output);
		}
	}
	return !output->has_failed;
}

static void start_file(struct output *output, const char *path, int flags)
{
	output->sequence = 0;
	output->file_bytes = 0;
	output->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC | flags, 0666);
	if (output->fd < 0)
		stop(output);
	struct file_header header = { .identity.version = TRACE_FORMAT_VERSION };
	memcpy(header.identity.magic, FILE_MAGIC, sizeof(header.identity.magic));
	header.identity.check = CHECK_OF(&header.identity);
	header.stop.check = CHECK_OF(&header.stop);
	append(output, &header, sizeof(header));
}

// A dump is renamed over the file, which must not replace a device or a link.
static bool settle_flight_path(struct output *output, struct error *err)
{
	struct stat status;
	if (fstat(output->fd, &status) < 0 || !S_ISREG(status.st_mode))
		return fail(err, "a flight recorder needs a regular file, and %s is none", output->path);
	char *real = realpath(output->path, NULL);
	if (!real)
		return fail_os(err, "cannot find %s", output->path);
	free(output->path);
	output->path = real;
	output->dump_path = text_format("%s.%08x.part", real, output->file_id);
	return true;
}

static ZSTD_CCtx *create_packer(enum part_nature nature)
{
	ZSTD_CCtx *packer = ZSTD_createCCtx();
	if (!packer)
		return NULL;
	ZSTD_CCtx_setParameter(packer, ZSTD_c_compressionLevel, nature == PART_NOISE ? -10000 : 1);
	ZSTD_CCtx_setParameter(packer, ZSTD_c_literalCompressionMode, ZSTD_ps_enable);
	ZSTD_CCtx_setParameter(packer, ZSTD_c_minMatch, 7);
	return packer;
}

bool output_create(struct output *output, const char *path, uint64_t flight_bytes, struct error *err)
{
	*output = (struct output){ .path = text_copy(path),
				   .file_id = (uint32_t)clock_ns(CLOCK_REALTIME),
				   .flight_bytes = flight_bytes,
				   .matcher = create_packer(PART_REPEATS),
				   .counter = create_packer(PART_NOISE) };
	start_file(output, path, O_TRUNC);
	if (!output->matcher || !output->counter)
		stop(output);
	if (output->has_failed)
		*err = output->failure;
	else if (!flight_bytes || settle_flight_path(output, err))
		return true;
	output_free(output);
	return false;
}

void output_close_file(struct output *output)
{
	if (output->fd >= 0 && close(output->fd) < 0)
		stop(output);
	output->fd = -1;
}

static void drop_oldest(struct output *output)
{
	struct kept_segment *oldest = output->oldest;
	output->oldest = oldest->next;
	output->kept_bytes -= oldest->size;
	output->overwritten_calls += oldest->calls;
	free(oldest);
}

void output_free(struct output *output)
{
	output_close_file(output);
	while (output->oldest)
		drop_oldest(output);
	ZSTD_freeCCtx(output->matcher);
	ZSTD_freeCCtx(output->counter);
	vector_free(&output->segment);
	free(output->path);
	free(output->dump_path);
}

byte_list *output_begin(struct output *output)
{
	output->segment.count = output->fact_end = 0;
	bytes_append(&output->segment, &(struct segment_header){ 0 }, sizeof(struct segment_header));
	return &output->segment;
}

void output_pack(struct output *output, const void *bytes, size_t size, enum part_nature nature)
{
	byte_list *segment = &output->segment;
	if (output->has_failed)
		return;
	if (!output->fact_end)
		output->fact_end = segment->count;
	size_t room = ZSTD_compressBound(size);
	vector_reserve(segment, room);
	size_t packed = ZSTD_compress2(nature == PART_NOISE ? output->counter : output->matcher,
				       segment->items + segment->count, room, bytes, size);
	if (!ZSTD_isError(packed)) {
		segment->count += packed;
		return;
	}
	errno = ENOMEM; // there was room for any result
	stop(output);
}

static bool write_segment(struct output *output, uint8_t *bytes, size_t size)
{
	struct segment_header header;
	memcpy(&header, bytes, sizeof(header));
	header.sequence = output->sequence++;
	header.check = CHECK_OF(&header);
	memcpy(bytes, &header, sizeof(header));
	return append(output, bytes, size);
}

static void keep_segment(struct output *output, uint64_t calls)
{
	size_t size = output->segment.count;
	while (output->oldest && output->kept_bytes + size > output->flight_bytes)
		drop_oldest(output);
	struct kept_segment *kept = reallocate(NULL, 1, sizeof(*kept) + size);
	*kept = (struct kept_segment){ .calls = calls, .size = size };
	memcpy(kept->bytes, output->segment.items, size);
	*(output->oldest ? &output->newest->next : &output->oldest) = kept;
	output->newest = kept;
	output->kept_bytes += size;
}

void output_commit(struct output *output, enum segment_kind kind, uint64_t calls)
{
	byte_list *segment = &output->segment;
	if (output->has_failed) {
		output->unwritten_calls += calls;
		return;
	}
	size_t fact_end = output->fact_end ? output->fact_end : segment->count;
	struct segment_header header = { .file_id = output->file_id, .kind = kind };
	memcpy(header.marker, SEGMENT_MARKER, sizeof(header.marker));
	header.fact_bytes = (uint32_t)(fact_end - sizeof(header));
	header.packed_bytes = (uint32_t)(segment->count - fact_end);
	header.body_check = checksum(segment->items + sizeof(header), segment->count - sizeof(header));
	memcpy(segment->items, &header, sizeof(header));
	if (output->fd < 0)
		keep_segment(output, calls);
	else if (!write_segment(output, segment->items, segment->count))
		output->unwritten_calls += calls;
}

void output_note_stop(struct output *output, uint64_t lost_calls)
{
	struct file_stop note = { .lost_calls = lost_calls,
				  .error_number = (uint32_t)output->failure.number };
	note.check = CHECK_OF(&note);
	// If this fails too, the file still reads as incomplete, only without the reason.
	(void)!pwrite(output->fd, &note, sizeof(note), offsetof(struct file_header, stop));
}

void output_begin_dump(struct output *output)
{
	start_file(output, output->dump_path, O_EXCL);
}

void output_write_kept(struct output *output)
{
	for (struct kept_segment *kept = output->oldest; kept; kept = kept->next)
		write_segment(output, kept->bytes, kept->size);
}

bool output_end_dump(struct output *output, struct error *err)
{
	bool was_created = output->fd >= 0;
	output_close_file(output);
	if (!output->has_failed && rename(output->dump_path, output->path) < 0)
		stop(output);
	if (!output->has_failed)
		return true;
	if (was_created)
		unlink(output->dump_path);
	// What is kept is still there, so a later dump may succeed.
	output->has_failed = false;
	*err = output->failure;
	return false;
}
