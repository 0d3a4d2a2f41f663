// Finds the file that holds a module's DWARF, and checks that it belongs to this very build.
#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include "base/scoped.h"
#include "symbols/debug/internal.h"

#define DEBUG_ROOT "/usr/lib/debug"

enum { COMPRESSED_WITH_ZSTD = 2, LONGEST_BUILD_ID = 64 };

static const uint64_t LARGEST_SECTION = 4ULL << 30;

// What a separate file must match: the build id if there is one, or else the checksum.
struct identity {
	const void *id;
	ssize_t id_size;
	GElf_Word checksum;
};

struct search {
	struct identity wanted;
	Elf *found;
	char *path;
	char *mismatch;
};

static bool has_identity(Elf *elf, const struct identity *wanted)
{
	if (wanted->id_size > 0) {
		const void *id;
		return dwelf_elf_gnu_build_id(elf, &id) == wanted->id_size &&
		       memcmp(id, wanted->id, (size_t)wanted->id_size) == 0;
	}
	size_t size;
	const char *bytes = elf_rawfile(elf, &size);
	return bytes && crc32_z(0, (const Bytef *)bytes, size) == wanted->checksum;
}

static bool has_dwarf(Elf *elf)
{
	return elf_section(elf, ".debug_info").left > 0;
}

// Takes the path.
static void try_path(struct search *search, char *path)
{
	// A FIFO under that name must not make us wait.
	scoped_fd fd = search->found ? -1 : open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	struct stat status;
	if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode)) {
		free(path);
		return;
	}
	Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	bool matches = elf && elf_cntl(elf, ELF_C_FDREAD) == 0 && gelf_getclass(elf) == ELFCLASS64 &&
		       has_identity(elf, &search->wanted);
	if (matches && (has_dwarf(elf) || elf_section(elf, ".debug_str").left)) {
		search->found = elf;
		search->path = path;
		return;
	}
	elf_end(elf);
	if (matches || search->mismatch)
		free(path);
	else
		search->mismatch = path;
}

static void try_build_id(struct search *search)
{
	const uint8_t *id = search->wanted.id;
	if (search->wanted.id_size < 2 || search->wanted.id_size > LONGEST_BUILD_ID)
		return;
	char digits[2 * LONGEST_BUILD_ID + 1];
	for (ssize_t i = 0; i < search->wanted.id_size; i++)
		sprintf(digits + 2 * i, "%02x", id[i]);
	try_path(search, text_format(DEBUG_ROOT "/.build-id/%.2s/%s.debug", digits, digits + 2));
}

// The client brings in an HTTP and a TLS library, which take longer to load than most runs take to start.
static void try_debuginfod(struct search *search)
{
	const char *servers = getenv("DEBUGINFOD_URLS");
	if (search->found || search->wanted.id_size <= 0 || !servers || !*servers)
		return;
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY);
	if (!library)
		return;
	void *(*begin)(void) = dlsym(library, "debuginfod_begin");
	int (*find)(void *, const void *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
	void (*end)(void *) = dlsym(library, "debuginfod_end");
	void *client = begin();
	if (!client)
		return;
	char *path;
	scoped_fd fd = find(client, search->wanted.id, (int)search->wanted.id_size, &path);
	if (fd >= 0)
		try_path(search, path);
	end(client);
}

// To be freed.
static char *folder_of(const char *path)
{
	scoped_memory char *real = realpath(path, NULL);
	scoped_memory char *copy = text_copy(real ? real : path);
	return text_copy(dirname(copy));
}

static void find_separate(struct debug *debug)
{
	if (!needs_building(&debug->built.separate))
		return;
	Elf *elf = debug->module->elf;
	struct search search = { 0 };
	search.wanted.id_size = dwelf_elf_gnu_build_id(elf, &search.wanted.id);
	try_build_id(&search);

	struct cursor link = elf_section(elf, ".gnu_debuglink");
	const char *name = strings_at(strings_from(link.next, link.left), 0);
	if (name) {
		search.wanted.checksum = (GElf_Word)cursor_peek(link, ROUND_UP(strlen(name) + 1, 4), 4);
		scoped_memory char *folder = folder_of(debug->module->path);
		try_path(&search, text_format("%s/%s", folder, name));
		try_path(&search, text_format("%s/.debug/%s", folder, name));
		try_path(&search, text_format(DEBUG_ROOT "%s/%s", folder, name));
	}
	try_debuginfod(&search);
	debug->separate = search.found;
	debug->separate_path = search.path;
	debug->mismatch = search.mismatch;
}

static void expand_zstd(struct debug *debug, Elf_Scn *section, GElf_Shdr *header, uint64_t size)
{
	Elf_Data *data = elf_getdata(section, NULL);
	void *bytes = data && size <= LARGEST_SECTION ? malloc(size) : NULL;
	if (!bytes)
		return;
	if (ZSTD_decompress(bytes, size, (char *)data->d_buf + sizeof(Elf64_Chdr),
			    data->d_size - sizeof(Elf64_Chdr)) != size) {
		free(bytes);
		return;
	}
	data->d_buf = debug_keep(debug, bytes);
	data->d_size = size;
	data->d_type = ELF_T_BYTE;
	header->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
	gelf_update_shdr(section, header);
}

static bool is_never_read(const char *name)
{
	return strstr(name, "debug_mac") || strstr(name, "debug_pub");
}

// libdw expands every section that it knows, needed or not, and older versions know only zlib.
static void prepare_sections(struct debug *debug, Elf *elf)
{
	size_t names = 0;
	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		GElf_Chdr compression;
		if (!gelf_getshdr(section, &header) || !gelf_getchdr(section, &compression))
			continue;
		const char *name = elf_strptr(elf, names, header.sh_name);
		if (name && is_never_read(name)) {
			header.sh_type = SHT_NOBITS;
			gelf_update_shdr(section, &header);
		} else if (compression.ch_type == COMPRESSED_WITH_ZSTD && elf_compress(section, 0, 0) < 0) {
			expand_zstd(debug, section, &header, compression.ch_size);
		}
	}
}

// libdw hands out strings without checking that they end within their section.
static bool strings_end(Elf *elf, const char *name)
{
	struct cursor strings = elf_section(elf, name);
	return !strings.left || !strings.next[strings.left - 1];
}

static bool begin_dwarf(struct debug *debug, Elf *elf, const char *path, Dwarf **dwarf_ret, struct error *err)
{
	prepare_sections(debug, elf);
	*dwarf_ret = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
	if (!*dwarf_ret)
		return fail(err, "the debug information in %s is damaged: %s", path, dwarf_errmsg(-1));
	if (!strings_end(elf, ".debug_str") || !strings_end(elf, ".debug_line_str"))
		return fail(err, "the debug information in %s is damaged: a string has no end", path);
	return true;
}

static bool load_shared(struct debug *debug, const char *path, struct error *err)
{
	// libdw would follow references to it within this file, and so give wrong types.
	if (elf_section(dwarf_getelf(debug->dwarf), ".debug_sup").left)
		return fail(err,
			    "part of the debug information for %s is in a DWARF 5 supplementary file, which "
			    "Stylet does not read; run dwz without --dwarf-5",
			    debug->module->path);
	const char *name;
	struct search search = { 0 };
	search.wanted.id_size = dwelf_dwarf_gnu_debugaltlink(debug->dwarf, &name, &search.wanted.id);
	if (search.wanted.id_size == 0)
		return true;
	if (search.wanted.id_size < 0)
		return fail(err, "the debug information in %s is damaged: %s", path, dwarf_errmsg(-1));
	scoped_memory char *folder = folder_of(path);
	try_path(&search, name[0] == '/' ? text_copy(name) : text_format("%s/%s", folder, name));
	try_build_id(&search);
	try_debuginfod(&search);
	scoped_memory char *found = search.path;
	scoped_memory char *mismatch = search.mismatch;
	debug->shared_elf = search.found;
	if (!search.found)
		return fail(err, "part of the debug information for %s is in %s, which %s",
			    debug->module->path, name, mismatch ? "is from another build" : "is missing");
	if (!begin_dwarf(debug, search.found, found, &debug->shared, err))
		return false;
	dwarf_setalt(debug->dwarf, debug->shared);
	return true;
}

static bool load_dwarf(struct debug *debug, struct error *err)
{
	Elf *elf = debug->module->elf;
	const char *path = debug->module->path;
	if (!has_dwarf(elf)) {
		find_separate(debug);
		if (!debug->separate && debug->mismatch)
			return fail(err, "%s has no debug information: %s is from another build", path,
				    debug->mismatch);
		if (!debug->separate)
			return fail(err,
				    "%s has no debug information; build it with -g, install its debug "
				    "package, or set "
				    "DEBUGINFOD_URLS",
				    path);
		elf = debug->separate;
		path = debug->separate_path;
	}
	if (!begin_dwarf(debug, elf, path, &debug->dwarf, err) || !load_shared(debug, path, err))
		return false;
	return debug_units(debug)->count ||
	       fail(err, "the debug information in %s is damaged: no unit can be read", path);
}

bool debug_require(struct debug *debug, struct error *err)
{
	if (needs_building(&debug->built.dwarf))
		load_dwarf(debug, &debug->why_none);
	return !debug->why_none.message[0] || fail(err, "%s", debug->why_none.message);
}

struct module *debug_symbols(struct debug *debug)
{
	if (needs_building(&debug->built.symbols) && !debug->module->symtab) {
		find_separate(debug);
		if (debug->separate)
			debug->with_symbols = module_with_symbols(debug->module, debug->separate);
	}
	return debug->with_symbols ? debug->with_symbols : debug->module;
}

void debug_close_files(struct debug *debug)
{
	module_close(debug->with_symbols);
	dwarf_cfi_end(debug->eh_frame);
	dwarf_end(debug->dwarf);
	dwarf_end(debug->shared);
	elf_end(debug->shared_elf);
	elf_end(debug->separate);
	free(debug->separate_path);
	free(debug->mismatch);
}
