#include "symbols/loader_data.h"

#include <string.h>

#include "symbols/internal.h"

struct tls_segment module_tls_segment(const struct module *module)
{
	struct tls_segment tls = { 0 };
	GElf_Phdr header;
	for (int i = 0; gelf_getphdr(module->elf, i, &header); i++) {
		if (header.p_type == PT_DYNAMIC)
			tls.dynamic = header.p_vaddr;
		if (header.p_type == PT_TLS)
			tls = (struct tls_segment){ header.p_vaddr, header.p_memsz,
						    header.p_align ? header.p_align : 1, tls.dynamic };
	}
	return tls;
}

uint64_t module_exported_object(const struct module *module, const char *name)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(module->elf, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_DYNSYM)
			continue;
		Elf64_Sym symbol;
		for (uint64_t i = 0;
		     i < header.sh_size / sizeof(symbol) && module_dynamic_symbol(module, i, &symbol); i++) {
			const char *found = strings_at(module->dynamic_strings, symbol.st_name);
			if (ELF64_ST_TYPE(symbol.st_info) == STT_OBJECT && symbol.st_shndx != SHN_UNDEF &&
			    found && strcmp(found, name) == 0)
				return symbol.st_value;
		}
	}
	return 0;
}
