#include "client/host/beacon.h"

#include <asm/unistd.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#include "base/memory_file.h"
#include "base/scoped.h"
#include "client/host/core/thread.h"
#include "client/host/engine.h"
#include "client/inject/beacon.h"
#include "protocol/hosted.h"

enum { MOST_NAME_BYTES = 249, MOST_FORMER = PAGE_BYTES / sizeof(struct address_range) };

static void *raised;

// The file is empty, since giving it a size could pass the program's limit. The page after its mapping has
// the data.
static void *map_named_page(const char *name)
{
	scoped_fd fd = host_may_call(__NR_memfd_create) ? memory_file_create(name) : -1;
	char *pages = fd < 0 ? MAP_FAILED
			     : mmap(NULL, 2L * PAGE_BYTES, PROT_READ | PROT_WRITE,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	return pages == MAP_FAILED ||
			       mmap(pages, PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_FIXED, fd, 0) != pages
		       ? NULL
		       : pages + PAGE_BYTES;
}

void beacon_raise(void (*detach)(struct boot_reply *reply))
{
	char name[MOST_NAME_BYTES + 1];
	size_t length = (size_t)snprintf(name, sizeof(name), BEACON_NAME "%s", host.engine->name);
	vector_each(client, &host.clients)
		if (length < sizeof(name))
			length += (size_t)snprintf(name + length, sizeof(name) - length, " %s",
						   basename(client->setting->path));
	struct beacon *beacon = raised = map_named_page(name);
	if (beacon)
		*beacon = (struct beacon){ (uint64_t)host.agent_image + host.agent_image->resume,
					   host.is_private && (host.was_attached || !host.has_run)
						   ? (uint64_t)detach
						   : 0 };
}

void beacon_lower(void)
{
	if (raised)
		munmap((char *)raised - PAGE_BYTES, 2L * PAGE_BYTES);
	raised = NULL;
}

static int add_range(struct dl_phdr_info *object, size_t size, void *user)
{
	address_ranges *ranges = user;
	(void)size;
	for (int i = 0; i < object->dlpi_phnum; i++) {
		const Elf64_Phdr *segment = &object->dlpi_phdr[i];
		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    strncmp(object->dlpi_name, "linux-vdso", 10) != 0)
			vector_push(ranges, (struct address_range){ (object->dlpi_addr + segment->p_vaddr) &
									    -PAGE_BYTES,
								    segment->p_memsz + 1 });
	}
	return 0;
}

void beacon_list_private(const mapping_list *mappings, address_ranges *ranges)
{
	if (host.is_private)
		dl_iterate_phdr(add_range, ranges);
	vector_push(ranges,
		    (struct address_range){ (uint64_t)host.agent_image, host.agent_image->text_bytes });
	vector_each(mapping, mappings) {
		const struct address_range *former = (const struct address_range *)mapping->end;
		for (size_t i = 0; strcmp(mapping->path, "/memfd:" FORMER_BEACON_NAME) == 0 &&
				   i < MOST_FORMER && former[i].size;
		     i++)
			vector_push(ranges, former[i]);
	}
}

void beacon_leave_former(void)
{
	address_ranges ranges = { 0 };
	struct address_range *former = map_named_page(FORMER_BEACON_NAME);
	beacon_list_private(&(mapping_list){ 0 }, &ranges);
	for (size_t i = 0; former && i < ranges.count && i < MOST_FORMER; i++)
		former[i] = ranges.items[i];
	vector_free(&ranges);
}
