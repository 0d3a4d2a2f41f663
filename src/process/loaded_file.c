#include "process/loaded_file.h"

#include <elf.h>

#include "base/scoped.h"
#include "process/procfs.h"

// Undoes what the loader has added to the addresses in a module's data.
static void unrelocate(uint64_t *words, size_t count, uint64_t start, uint64_t end)
{
	for (size_t i = 0; i < count; i++)
		if (words[i] >= start && words[i] < end)
			words[i] -= start;
}

static bool copy_segment(int fd, int memory, uint64_t start, uint64_t end, uint64_t bias,
			 const Elf64_Phdr *segment)
{
	scoped_memory uint64_t *bytes = allocate(segment->p_filesz / 8 + 1, 8);
	if (!memory_read(memory, bias + segment->p_vaddr, bytes, segment->p_filesz))
		return false;
	if ((segment->p_flags & PF_W) && bias)
		unrelocate(bytes, segment->p_filesz / 8, start, end);
	return memory_write(fd, segment->p_offset, bytes, segment->p_filesz);
}

bool rebuild_loaded_file(int fd, int memory, uint64_t start, uint64_t end)
{
	Elf64_Ehdr header;
	Elf64_Phdr segments[64];
	if (!memory_read(memory, start, &header, sizeof(header)) || header.e_phnum > COUNT(segments) ||
	    !memory_read(memory, start + header.e_phoff, segments, header.e_phnum * sizeof(*segments)))
		return false;
	uint64_t bias = header.e_type == ET_DYN ? start : 0, total = 0;
	for (const Elf64_Phdr *segment = segments; segment < segments + header.e_phnum; segment++) {
		if (segment->p_type != PT_LOAD)
			continue;
		if (segment->p_filesz > end - start || (total += segment->p_filesz) > MOST_COPIED_BYTES ||
		    segment->p_offset > MOST_COPIED_BYTES ||
		    !copy_segment(fd, memory, start, end, bias, segment))
			return false;
	}
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	return memory_write(fd, 0, &header, sizeof(header));
}
