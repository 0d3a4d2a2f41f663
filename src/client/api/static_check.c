// DR_DISALLOW_UNSAFE_STATIC. A client's own imports of the allocator are pointed at refusals, so that others
// pay nothing for the check.
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "client/api/services.h"
#include "client/host/core/lock.h"
#include "client/host/recovery.h"

// clang-format off
#define ALLOCATORS(X) \
	X(malloc, "malloc") X(calloc, "calloc") X(realloc, "realloc") X(reallocarray, "reallocarray") \
	X(free, "free") X(strdup, "strdup") X(strndup, "strndup") \
	X(posix_memalign, "posix_memalign") X(aligned_alloc, "aligned_alloc") X(memalign, "memalign") \
	X(asprintf, "asprintf") X(vasprintf, "vasprintf") X(fopen, "fopen") \
	X(_Znwm, "operator new") X(_Znam, "operator new[]") \
	X(_ZdlPv, "operator delete") X(_ZdlPvm, "operator delete") \
	X(_ZdaPv, "operator delete[]") X(_ZdaPvm, "operator delete[]")
// clang-format on

static void refuse(const char *call)
{
	host_misuse("%s: a client with DR_DISALLOW_UNSAFE_STATIC called it while the program ran; "
		    "use dr_global_alloc() and its kin, or call dr_allow_unsafe_static_behavior()",
		    call);
}

// Indirect, so that a callback is not judged quick by a refusal that is later lifted.
static void (*volatile refusal)(const char *call) = refuse;

#define DEFINE(symbol, call)              \
	static void refuse_##symbol(void) \
	{                                 \
		refusal(call);            \
	}
ALLOCATORS(DEFINE)

#define ROW(symbol, call) { #symbol, refuse_##symbol },
static const struct {
	const char *symbol;
	void (*refuse)(void);
} ALLOCATOR_TABLE[] = { ALLOCATORS(ROW) };

struct slot {
	uint64_t address, former;
};

// Under host_lock().
static VECTOR(struct slot) diverted;
static bool is_allowed;

static void divert_relocations(const struct link_map *map, const uint64_t tags[], int table, int size)
{
	const Elf64_Rela *first = (const Elf64_Rela *)tags[table];
	for (size_t i = 0; i < tags[size] / sizeof(*first); i++) {
		uint64_t type = ELF64_R_TYPE(first[i].r_info), slot = map->l_addr + first[i].r_offset;
		const Elf64_Sym *symbol = (const Elf64_Sym *)tags[DT_SYMTAB] + ELF64_R_SYM(first[i].r_info);
		if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
		    symbol->st_shndx != SHN_UNDEF)
			continue;
		for (size_t k = 0; k < COUNT(ALLOCATOR_TABLE); k++)
			if (strcmp((const char *)tags[DT_STRTAB] + symbol->st_name,
				   ALLOCATOR_TABLE[k].symbol) == 0) {
				vector_push(&diverted, (struct slot){ slot, *(uint64_t *)slot });
				host_write_code(slot, &ALLOCATOR_TABLE[k].refuse, sizeof(uint64_t));
			}
	}
}

static void divert_client(const struct client *client)
{
	struct link_map *map;
	// Linked into the program, it shares the program's imports.
	if (!client->library || dlinfo(client->library, RTLD_DI_LINKMAP, &map) != 0 || !map->l_name[0])
		return;
	uint64_t mark = (uint64_t)dlsym(client->library, "_DR_DISALLOW_UNSAFE_STATIC_");
	if (mark < client->start || mark >= client->end)
		return;
	uint64_t tags[DT_NUM] = { 0 };
	for (const Elf64_Dyn *it = map->l_ld; it->d_tag != DT_NULL; it++)
		if (it->d_tag < DT_NUM)
			tags[it->d_tag] = it->d_un.d_val;
	host_lock();
	divert_relocations(map, tags, DT_JMPREL, DT_PLTRELSZ);
	divert_relocations(map, tags, DT_RELA, DT_RELASZ);
	host_unlock();
}

void static_check_begin(void)
{
	if (is_allowed || diverted.count)
		return;
	vector_each(client, &host.clients)
		divert_client(client);
}

static void restore(bool stays_allowed)
{
	host_lock();
	vector_each(slot, &diverted)
		host_write_code(slot->address, &slot->former, sizeof(slot->former));
	vector_free(&diverted);
	is_allowed = stays_allowed;
	host_unlock();
}

void static_check_end(void)
{
	restore(is_allowed && host.stage != HOST_ENDING);
}

void dr_allow_unsafe_static_behavior(void)
{
	restore(true);
}
