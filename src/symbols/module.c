// Opens a file and reads its headers, which is all that most modules of a run ever need.
#include <elfutils/libdwelf.h>
#include <sys/param.h>

#include "base/scoped.h"
#include "symbols/internal.h"

enum { PAGE = 4096, MOST_SEGMENTS = 256 };

static const uint64_t ADDRESS_LIMIT = 1ULL << 56;

struct strings strings_from(const void *bytes, uint64_t size)
{
	const char *last = bytes ? memrchr(bytes, 0, size) : NULL;
	return (struct strings){ bytes, last ? (uint64_t)(last - (const char *)bytes) + 1 : 0 };
}

const uint8_t *module_bytes(const struct module *module, uint64_t address, uint64_t *size_ret)
{
	vector_each(segment, &module->segments) {
		if (range_holds(segment->address, segment->size, address)) {
			*size_ret = segment->size - (address - segment->address);
			return segment->bytes + (address - segment->address);
		}
	}
	*size_ret = 0;
	return NULL;
}

struct cursor module_cursor(const struct module *module, uint64_t address, uint64_t size)
{
	uint64_t available;
	const uint8_t *bytes = module_bytes(module, address, &available);
	return (struct cursor){
		.next = bytes, .left = MIN(size, available), .address = address, .failed = !bytes
	};
}

const struct address_range *module_code_section_at(const struct module *module, uint64_t address)
{
	size_t before = keyed_count_below(&module->code_sections, address + 1);
	const struct address_range *section = before ? &module->code_sections.items[before - 1] : NULL;
	return section && range_holds(section->address, section->size, address) ? section : NULL;
}

static bool is_in_file(const struct module *module, const GElf_Phdr *header)
{
	return header->p_offset <= module->file_size &&
	       header->p_filesz <= module->file_size - header->p_offset;
}

static bool add_segment(struct module *module, const GElf_Phdr *header, struct error *err)
{
	if (!is_in_file(module, header))
		return fail(err, "a segment lies beyond the end of the file");
	const struct code_segment *last =
		module->segments.count ? &module->segments.items[module->segments.count - 1] : NULL;
	if (header->p_vaddr >= ADDRESS_LIMIT || header->p_memsz >= ADDRESS_LIMIT ||
	    header->p_filesz > header->p_memsz || (last && header->p_vaddr < last->address + last->size))
		return fail(err, "a segment has an impossible address or size");
	if (!last)
		module->facts.start = header->p_vaddr / PAGE * PAGE;
	module->facts.end = MAX(module->facts.end, ROUND_UP(header->p_vaddr + header->p_memsz, PAGE));

	struct code_segment segment = { header->p_vaddr, header->p_filesz, header->p_offset,
					module->file + header->p_offset };
	vector_push(&module->segments, segment);
	if ((header->p_flags & PF_X) && segment.size)
		vector_push(&module->code, segment);
	return true;
}

static void read_dynamic(struct module *module, struct cursor entries)
{
	struct dynamic_tags *tags = &module->dynamic;
	Elf64_Dyn entry;
	for (struct cursor in = entries; cursor_copy(&in, &entry, sizeof(entry)) && entry.d_tag != DT_NULL;) {
		if (entry.d_tag > 0 && entry.d_tag < DT_NUM)
			tags->standard[entry.d_tag] = entry.d_un.d_val;
		else if (entry.d_tag == DT_GNU_HASH)
			tags->gnu_hash = entry.d_un.d_val;
		else if (entry.d_tag == DT_VERSYM)
			tags->symbol_versions = entry.d_un.d_val;
		else if (entry.d_tag == DT_VERDEF)
			tags->version_definitions = entry.d_un.d_val;
	}

	struct cursor table = module_cursor(module, tags->standard[DT_STRTAB], tags->standard[DT_STRSZ]);
	module->dynamic_strings = strings_from(table.next, table.left);
	for (struct cursor in = entries; cursor_copy(&in, &entry, sizeof(entry)) && entry.d_tag != DT_NULL;) {
		const char *text = strings_at(module->dynamic_strings, entry.d_un.d_val);
		if (entry.d_tag == DT_NEEDED && text)
			vector_push(&module->needed, text);
		else if (entry.d_tag == DT_SONAME)
			module->facts.soname = text;
		else if (entry.d_tag == DT_RUNPATH || (entry.d_tag == DT_RPATH && !module->run_path))
			module->run_path = text;
	}
}

static bool has_go_note(const struct module *module, const GElf_Phdr *header)
{
	Elf_Data *notes = elf_getdata_rawchunk(module->elf, (int64_t)header->p_offset, header->p_filesz,
					       header->p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
	GElf_Nhdr note;
	size_t name, description;
	for (size_t next = 0; notes && (next = gelf_getnote(notes, next, &note, &name, &description));) {
		if (note.n_namesz >= sizeof("Go") &&
		    memcmp((const char *)notes->d_buf + name, "Go", sizeof("Go")) == 0)
			return true;
	}
	return false;
}

static bool read_program_headers(struct module *module, struct error *err)
{
	size_t count;
	if (elf_getphdrnum(module->elf, &count) < 0)
		return fail(err, "%s", elf_errmsg(-1));
	if (count > MOST_SEGMENTS)
		return fail(err, "it has %zu program headers, and the limit is %d", count, MOST_SEGMENTS);
	GElf_Phdr dynamic = { 0 };
	for (size_t i = 0; i < count; i++) {
		GElf_Phdr header;
		if (!gelf_getphdr(module->elf, (int)i, &header))
			return fail(err, "%s", elf_errmsg(-1));
		if (header.p_type == PT_LOAD && !add_segment(module, &header, err))
			return false;
		if (header.p_type == PT_DYNAMIC)
			dynamic = header;
		else if (header.p_type == PT_GNU_RELRO)
			module->facts.relro = header.p_vaddr;
		else if (header.p_type == PT_GNU_EH_FRAME)
			module->eh_frame_header = header.p_vaddr;
		else if (header.p_type == PT_INTERP && is_in_file(module, &header))
			module->facts.interpreter =
				strings_at(strings_from(module->file + header.p_offset, header.p_filesz), 0);
		else if (header.p_type == PT_NOTE && !module->has_sections && is_in_file(module, &header))
			module->facts.is_go |= has_go_note(module, &header);
	}
	if (!module->segments.count)
		return fail(err, "it has nothing to load");
	read_dynamic(module, module_cursor(module, dynamic.p_vaddr, dynamic.p_filesz));
	return true;
}

static bool is_within_code_segment(const struct module *module, struct address_range range)
{
	vector_each(segment, &module->code) {
		if (range_holds(segment->address, segment->size, range.address))
			return range.size <= segment->address + segment->size - range.address;
	}
	return false;
}

static void add_section(struct module *module, const GElf_Shdr *header, const char *name)
{
	struct address_range range = { header->sh_addr, header->sh_size };
	if (header->sh_flags & SHF_EXECINSTR) {
		if (!is_within_code_segment(module, range))
			return;
		vector_push(&module->code_sections, range);
		if (strcmp(name, ".plt") == 0 || strncmp(name, ".plt.", 5) == 0 || strcmp(name, ".iplt") == 0)
			vector_push(&module->plt_sections, range);
	} else if (strcmp(name, ".eh_frame") == 0) {
		module->eh_frame = range;
	} else if (strcmp(name, ".gopclntab") == 0 || strcmp(name, ".data.rel.ro.gopclntab") == 0) {
		module->go_table = range.address;
		module->facts.is_go = true;
	} else if (strcmp(name, "__rseq_cs") == 0) {
		module->facts.rseq_table = range.address;
		module->facts.rseq_table_size = range.size;
		vector_push(&module->data_sections, range);
	} else if (strcmp(name, ".go.buildinfo") == 0 || strcmp(name, ".note.go.buildid") == 0) {
		module->facts.is_go = true;
	} else if (header->sh_type == SHT_PROGBITS || header->sh_type == SHT_INIT_ARRAY ||
		   header->sh_type == SHT_FINI_ARRAY || header->sh_type == SHT_PREINIT_ARRAY) {
		if (strcmp(name, ".eh_frame_hdr") != 0)
			vector_push(&module->data_sections, range);
	}
}

static void read_sections(struct module *module)
{
	size_t names = 0;
	elf_getshdrstrndx(module->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(module->elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header))
			break;
		const char *name = elf_strptr(module->elf, names, header.sh_name);
		module->has_dwarf |=
			name && (strcmp(name, ".debug_info") == 0 || strcmp(name, ".zdebug_info") == 0);
		if (header.sh_type == SHT_SYMTAB)
			module->symtab = section;
		else if (name && (header.sh_flags & SHF_ALLOC) && header.sh_type != SHT_NOBITS &&
			 header.sh_size)
			add_section(module, &header, name);
	}
	keyed_sort(&module->code_sections);
	keyed_sort(&module->plt_sections);
	keyed_sort(&module->data_sections);
	vector_each(plt, &module->plt_sections) {
		module->facts.plt_start = module->plt_sections.items->address;
		module->facts.plt_end = plt->address + plt->size;
	}
	if (module->code_sections.count)
		return;

	// The loader ignores section headers, so a program runs well without them or with wrong ones.
	module->has_sections = false;
	module->data_sections.count = 0;
	vector_each(segment, &module->code)
		vector_push(&module->code_sections,
			    (struct address_range){ segment->address, segment->size });
	vector_each(segment, &module->segments)
		vector_push(&module->data_sections,
			    (struct address_range){ segment->address, segment->size });
}

static bool read_headers(struct module *module, struct error *err)
{
	const char *path = module->path;
	if (!module->elf)
		return fail(err, "cannot read %s: %s", path, elf_errmsg(-1));
	GElf_Ehdr header;
	if (elf_kind(module->elf) != ELF_K_ELF || !gelf_getehdr(module->elf, &header))
		return fail(err, "%s is not an ELF file", path);
	if (header.e_ident[EI_CLASS] != ELFCLASS64)
		return fail(err, "%s is a 32-bit file; only x86-64 can be probed", path);
	if (header.e_machine != EM_X86_64 || header.e_ident[EI_DATA] != ELFDATA2LSB)
		return fail(err, "%s is for another CPU; only x86-64 can be probed", path);
	if (header.e_type != ET_EXEC && header.e_type != ET_DYN)
		return fail(err, "%s is neither an executable nor a shared library", path);
	module->file = (const uint8_t *)elf_rawfile(module->elf, &module->file_size);
	if (!module->file)
		return fail(err, "cannot read %s: %s", path, elf_errmsg(-1));

	module->facts.entry = header.e_entry;
	module->facts.is_fixed = header.e_type == ET_EXEC;
	module->has_sections = elf_nextscn(module->elf, NULL) != NULL;
	if (!read_program_headers(module, err))
		return fail_within(err, "%s is damaged", path);
	read_sections(module);
	return true;
}

static bool open_elf(struct module **module_ret, Elf *elf, const char *path, struct error *err)
{
	struct module *module = allocate(1, sizeof(*module));
	module->path = text_copy(path);
	module->elf = module->symbol_file = elf;
	if (!read_headers(module, err)) {
		module_close(module);
		return false;
	}
	*module_ret = module;
	return true;
}

bool module_open_bytes(struct module **module_ret, const void *bytes, size_t size, const char *path,
		       struct error *err)
{
	elf_version(EV_CURRENT);
	return open_elf(module_ret, elf_memory((char *)bytes, size), path, err);
}

bool module_open(struct module **module_ret, int fd, const char *path, struct error *err)
{
	scoped_fd file = fd;
	elf_version(EV_CURRENT);
	if (!open_elf(module_ret, elf_begin(file, ELF_C_READ_MMAP, NULL), path, err))
		return false;
	elf_cntl((*module_ret)->elf, ELF_C_FDDONE);
	return true;
}

static bool has_compressed_sections(Elf *elf)
{
	size_t names = 0;
	elf_getshdrstrndx(elf, &names);
	GElf_Shdr header;
	for (Elf_Scn *section = NULL;
	     (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);)
		if (header.sh_flags & SHF_COMPRESSED ||
		    strncmp(elf_strptr(elf, names, header.sh_name) ?: "", ".zdebug", 7) == 0)
			return true;
	return false;
}

// libelf takes the memory for writable, and changes a section's header there as it expands the section.
bool module_open_twin(struct module **module_ret, const struct module *original, struct error *err)
{
	size_t size = original->file_size;
	Elf *elf = elf_memory((char *)original->file, size);
	char *copy = has_compressed_sections(elf) ? memcpy(allocate(size, 1), original->file, size) : NULL;
	if (copy) {
		elf_end(elf);
		elf = elf_memory(copy, size);
	}
	if (!open_elf(module_ret, elf, original->path, err)) {
		free(copy);
		return false;
	}
	(*module_ret)->file_copy = copy;
	return true;
}

struct module *module_with_symbols(const struct module *module, Elf *symbol_file)
{
	Elf_Scn *table = NULL;
	for (GElf_Shdr header; (table = elf_nextscn(symbol_file, table));) {
		if (gelf_getshdr(table, &header) && header.sh_type == SHT_SYMTAB)
			break;
	}
	if (!table)
		return NULL;
	struct module *twin = allocate(1, sizeof(*twin));
	*twin = (struct module){ .path = text_copy(module->path),
				 .elf = module->elf,
				 .borrows_elf = true,
				 .file = module->file,
				 .file_size = module->file_size,
				 .facts = module->facts,
				 .has_sections = module->has_sections };
	struct error cannot_fail;
	read_program_headers(twin, &cannot_fail);
	read_sections(twin);
	twin->symbol_file = symbol_file;
	twin->symtab = table;
	return twin;
}

void module_close(struct module *module)
{
	if (!module)
		return;
	vector_each(name, &module->owned_names)
		free(*name);
	vector_free(&module->owned_names);
	vector_free(&module->segments);
	vector_free(&module->code);
	vector_free(&module->code_sections);
	vector_free(&module->plt_sections);
	vector_free(&module->data_sections);
	vector_free(&module->needed);
	vector_free(&module->symbols);
	vector_free(&module->frames);
	vector_free(&module->lsdas);
	vector_free(&module->functions);
	vector_free(&module->labels);
	vector_free(&module->landing_pads);
	vector_free(&module->data_pointers);
	vector_free(&module->text_relocations);
	vector_free(&module->spelling_index);
	free(module->best_names);
	vector_free(&module->last_rows);
	if (!module->borrows_elf)
		elf_end(module->elf);
	free(module->file_copy);
	free(module->path);
	free(module);
}

size_t module_build_id(const struct module *module, const uint8_t **id_ret)
{
	ssize_t size = dwelf_elf_gnu_build_id(module->elf, (const void **)id_ret);
	return size > 0 ? (size_t)size : 0;
}

bool module_has_dwarf(const struct module *module)
{
	return module->has_dwarf;
}

const char *module_path(const struct module *module)
{
	return module->path;
}

const struct module_facts *module_facts(const struct module *module)
{
	return &module->facts;
}

const struct code_segment *module_code(const struct module *module, size_t *count_ret)
{
	*count_ret = module->code.count;
	return module->code.items;
}

const struct address_range *module_code_sections(struct module *module, size_t *count_ret)
{
	*count_ret = module->code_sections.count;
	return module->code_sections.items;
}

const char *const *module_needed(struct module *module, size_t *count_ret)
{
	*count_ret = module->needed.count;
	return module->needed.items;
}

const char *module_run_path(const struct module *module)
{
	return module->run_path;
}
