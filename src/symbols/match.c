// From names to functions, and back.
#include <fnmatch.h>
#include <inttypes.h>
#include <stddef.h>

#include <libiberty/hashtab.h> // needs size_t

#include "base/scoped.h"
#include "base/text.h"
#include "symbols/internal.h"
#include "symbols/spelling.h"

// A few names are quickest found by a scan. A script that lists many pays once for an index.
enum { SCANS_BEFORE_INDEX = 4, EXACT_SCANS_BEFORE_INDEX = 16 };

struct pattern {
	const char *glob;
	const char *mangled_clue;
	size_t fixed_prefix; // length before the first wildcard
	bool is_plain, wants_version, wants_details;
};

struct hit {
	const struct symbol *symbol;
	bool by_base; // only without its clone suffix
};

typedef VECTOR(struct hit) hit_list;

static bool glob_matches(const struct pattern *pattern, const char *text)
{
	if (strncmp(pattern->glob, text, pattern->fixed_prefix) != 0)
		return false;
	// C++ names have `*` and `[]` in them.
	return strcmp(pattern->glob, text) == 0 ||
	       (!pattern->is_plain && fnmatch(pattern->glob, text, 0) == 0);
}

static bool demangled_matches(const struct pattern *pattern, const char *name)
{
	if (!name_is_mangled(name) || !strstr(name, pattern->mangled_clue))
		return false;
	// Unless the glob asks for parameters, `*Widget*` should not mean all that takes a Widget.
	enum demangling last = pattern->wants_details ? DEMANGLE_VERBOSE : DEMANGLE_SHORT;
	for (enum demangling style = DEMANGLE_SHORT; style <= last; style++) {
		scoped_memory char *demangled = name_demangled(name, style);
		if (demangled && glob_matches(pattern, demangled))
			return true;
	}
	return false;
}

static bool versioned_matches(const struct module *module, const struct pattern *pattern,
			      const struct symbol *symbol)
{
	const char *version = symbol_version(module, symbol);
	if (!version)
		return false;
	scoped_memory char *any = text_format("%s@%s", symbol->name, version);
	scoped_memory char *preferred = text_format("%s@@%s", symbol->name, version);
	return glob_matches(pattern, any) || glob_matches(pattern, preferred);
}

// The name without version and clone suffix, to be freed; NULL if it has neither.
static char *base_name(const struct module *module, const char *name)
{
	if (module->facts.is_go || !strpbrk(name, ".@"))
		return NULL;
	size_t length = name_base_length(name);
	return name[length] ? text_format("%.*s", (int)length, name) : NULL;
}

static void try_symbol(const struct module *module, const struct pattern *pattern,
		       const struct symbol *symbol, hit_list *hits)
{
	const char *name = symbol->name;
	if (!symbol_is_function(symbol) ||
	    (pattern->fixed_prefix && name[0] != pattern->glob[0] && !name_is_mangled(name)))
		return;
	if (glob_matches(pattern, name) ||
	    (pattern->wants_version && versioned_matches(module, pattern, symbol))) {
		vector_push(hits, (struct hit){ symbol, false });
		return;
	}
	if (name_is_mangled(name) &&
	    (name_is_mangled(pattern->glob) ? strncmp(pattern->glob, name, pattern->fixed_prefix) != 0
					    : !strstr(name, pattern->mangled_clue)))
		return;
	scoped_memory char *base = base_name(module, name);
	if (base && (glob_matches(pattern, base) || demangled_matches(pattern, base)))
		vector_push(hits, (struct hit){ symbol, true });
	else if (demangled_matches(pattern, name))
		vector_push(hits, (struct hit){ symbol, false });
}

static void index_spelling(struct module *module, const char *spelling, size_t symbol)
{
	if (spelling)
		vector_push(&module->spelling_index,
			    (struct spelling_entry){ htab_hash_string(spelling), symbol });
}

// Demangling takes most of the time, and a mangled name does not need it.
static void build_index(struct module *module, bool with_demangled)
{
	module->spelling_index.count = 0;
	module->indexes_demangled = with_demangled;
	for (size_t i = 0; i < module->symbols.count; i++) {
		const char *name = module->symbols.items[i].name;
		scoped_memory char *base = base_name(module, name);
		scoped_memory char *demangled =
			with_demangled ? name_demangled(base ? base : name, DEMANGLE_SHORT) : NULL;
		index_spelling(module, name, i);
		index_spelling(module, base, i);
		index_spelling(module, demangled, i);
	}
	keyed_sort(&module->spelling_index);
}

// In order of address.
static void find_hits(struct module *module, const struct pattern *pattern, hit_list *hits)
{
	module_load_symbols(module);
	if (!pattern->is_plain || pattern->wants_version || pattern->wants_details ||
	    ++module->plain_lookups <= SCANS_BEFORE_INDEX) {
		vector_each(symbol, &module->symbols)
			try_symbol(module, pattern, symbol, hits);
		return;
	}
	bool needs_demangled = !name_is_mangled(pattern->glob);
	if (!module->spelling_index.count || (needs_demangled && !module->indexes_demangled))
		build_index(module, needs_demangled);
	uint64_t hash = htab_hash_string(pattern->glob);
	const struct spelling_entry *entries = module->spelling_index.items;
	for (size_t i = keyed_count_below(&module->spelling_index, hash);
	     i < module->spelling_index.count && entries[i].hash == hash; i++)
		try_symbol(module, pattern, &module->symbols.items[entries[i].symbol], hits);
}

static bool is_split_tail(const struct hit *hit)
{
	return hit->by_base && strstr(hit->symbol->name, ".part.");
}

static uint64_t base_hash(const struct hit *hit)
{
	const char *name = hit->symbol->name;
	size_t length = name_base_length(name);
	return (uint64_t)iterative_hash(name, length, 0) << 32 | iterative_hash(name, length, 1);
}

// gcc splits `f.part.0` off `f`, which then calls it. Where both exist, a call would be seen twice.
static void drop_split_tails(hit_list *hits)
{
	bool has_tails = false;
	vector_each(hit, hits)
		has_tails |= is_split_tail(hit);
	if (!has_tails)
		return;
	address_list heads = { 0 };
	vector_each(hit, hits) {
		if (!is_split_tail(hit))
			vector_push(&heads, base_hash(hit));
	}
	keyed_sort(&heads);
	size_t kept = 0;
	for (size_t i = 0; i < hits->count; i++) {
		uint64_t hash = base_hash(&hits->items[i]);
		size_t place = keyed_count_below(&heads, hash);
		if (!is_split_tail(&hits->items[i]) || place == heads.count || heads.items[place] != hash)
			hits->items[kept++] = hits->items[i];
	}
	hits->count = kept;
	vector_free(&heads);
}

static bool is_better_name(const struct symbol *a, const struct symbol *b)
{
	if (!b)
		return true;
	if (a->type != b->type)
		return a->type == STT_GNU_IFUNC;
	if (a->is_global != b->is_global)
		return a->is_global;
	size_t a_underscores = strspn(a->name, "_"), b_underscores = strspn(b->name, "_");
	if (a_underscores != b_underscores)
		return a_underscores < b_underscores;
	size_t a_length = strlen(a->name), b_length = strlen(b->name);
	return a_length != b_length ? a_length < b_length : strcmp(a->name, b->name) < 0;
}

static const char *keep_name(struct module *module, char *name)
{
	return *vector_push(&module->owned_names, name);
}

static const char *shown_name(struct module *module, const struct symbol *symbol)
{
	const char *name = symbol->name, *version = module->facts.is_go ? NULL : strchr(name, '@');
	if (version)
		name = keep_name(module, text_format("%.*s", (int)(version - name), name));
	char *demangled = name_demangled(name, DEMANGLE_FULL);
	return demangled ? keep_name(module, demangled) : name;
}

static const struct symbol *best_symbol(struct module *module, uint64_t address)
{
	size_t count;
	const struct symbol *symbols = module_symbols_at(module, address, &count), *best = NULL;
	for (size_t i = 0; i < count; i++) {
		if (symbol_is_function(&symbols[i]) && is_better_name(&symbols[i], best))
			best = &symbols[i];
	}
	return best;
}

static char *offset_name(const struct module *module, const char *file, const struct function *function)
{
	return text_format("%s+0x%" PRIx64, basename(file), function->address - module->facts.start);
}

static const char *describe_function(struct module *module, const struct function *function)
{
	const struct symbol *symbol = best_symbol(module, function->address);
	return symbol ? shown_name(module, symbol)
		      : keep_name(module, offset_name(module, module->path, function));
}

bool module_has_symbol(struct module *module, const struct function *function)
{
	return best_symbol(module, function->address) != NULL;
}

const char *module_function_name(struct module *module, const struct function *function)
{
	// A caller may describe code of its own finding.
	if (module_function_at(module, function->address) != function)
		return describe_function(module, function);
	if (!module->best_names)
		module->best_names = allocate(module->functions.count, sizeof(*module->best_names));
	const char **name = &module->best_names[function - module->functions.items];
	if (!*name)
		*name = describe_function(module, function);
	return *name;
}

static const struct function *entry_at(struct module *module, uint64_t address)
{
	const struct function *function = module_function_at(module, address);
	return function && function->address == address && function->is_entry ? function : NULL;
}

static void add_hits(struct module *module, const hit_list *hits, function_matches *matches)
{
	for (size_t i = 0; i < hits->count;) {
		const struct symbol *best = hits->items[i++].symbol;
		for (; i < hits->count && hits->items[i].symbol->address == best->address; i++) {
			if (is_better_name(hits->items[i].symbol, best))
				best = hits->items[i].symbol;
		}
		const struct function *function = entry_at(module, best->address);
		if (!function)
			continue;
		const char *name = best == best_symbol(module, best->address)
					   ? module_function_name(module, function)
					   : shown_name(module, best);
		vector_push(matches, (struct function_match){ function, name, best->type == STT_GNU_IFUNC });
	}
}

static bool offset_name_matches(const struct module *module, const struct pattern *pattern,
				const struct function *function)
{
	scoped_memory char *by_path = offset_name(module, module->path, function);
	if (glob_matches(pattern, by_path))
		return true;
	scoped_memory char *by_soname =
		module->facts.soname ? offset_name(module, module->facts.soname, function) : NULL;
	return by_soname && glob_matches(pattern, by_soname);
}

static void add_function(struct module *module, const struct function *function, function_matches *matches)
{
	const struct symbol *symbol = best_symbol(module, function->address);
	vector_push(matches, (struct function_match){ function, module_function_name(module, function),
						      symbol && symbol->type == STT_GNU_IFUNC });
}

// One offset may name any function; a glob of offsets, those that have no other name.
static void match_offsets(struct module *module, const struct pattern *pattern, function_matches *matches)
{
	if (pattern->is_plain) {
		uint64_t offset = strtoull(strrchr(pattern->glob, '+') + 1, NULL, 16);
		const struct function *function = entry_at(module, module->facts.start + offset);
		if (function && offset_name_matches(module, pattern, function))
			add_function(module, function, matches);
		return;
	}
	size_t count;
	const struct function *functions = module_functions(module, &count);
	for (size_t i = 0; i < count; i++) {
		if (functions[i].is_entry && !best_symbol(module, functions[i].address) &&
		    offset_name_matches(module, pattern, &functions[i]))
			add_function(module, &functions[i], matches);
	}
}

static void match_all(struct module *module, function_matches *matches)
{
	size_t count;
	const struct function *functions = module_functions(module, &count);
	for (size_t i = 0; i < count; i++) {
		if (functions[i].is_entry)
			add_function(module, &functions[i], matches);
	}
}

static bool has_rust_hash(const char *glob)
{
	const char *colon = strrchr(glob, ':');
	return colon && colon[1] == 'h' && strspn(colon + 2, "0123456789abcdef") == 16;
}

void module_match(struct module *module, const char *glob, function_matches *matches)
{
	if (glob[0] && !glob[strspn(glob, "*")]) {
		match_all(module, matches);
		return;
	}
	scoped_memory char *clue = glob_mangled_clue(glob);
	size_t fixed_prefix = strcspn(glob, "*?[\\");
	struct pattern pattern = {
		.glob = glob,
		.mangled_clue = clue,
		.fixed_prefix = fixed_prefix,
		.is_plain = !glob[fixed_prefix],
		.wants_version = strchr(glob, '@') != NULL,
		.wants_details = strpbrk(glob, "([") || has_rust_hash(glob),
	};
	// Were offsets tried for every glob, `lua*` would mean each nameless function of lua5.4.
	if (strstr(glob, "+0x")) {
		match_offsets(module, &pattern, matches);
		return;
	}
	hit_list hits = { 0 };
	find_hits(module, &pattern, &hits);
	drop_split_tails(&hits);
	add_hits(module, &hits, matches);
	vector_free(&hits);
}

const struct function *module_find(struct module *module, const char *symbol)
{
	module_load_symbols(module);
	if (!module->spelling_index.count && ++module->exact_lookups > EXACT_SCANS_BEFORE_INDEX)
		build_index(module, false);
	const struct spelling_entry *entries =
		module->spelling_index.count ? module->spelling_index.items : NULL;
	uint64_t hash = htab_hash_string(symbol);
	size_t first = entries ? keyed_count_below(&module->spelling_index, hash) : 0;
	size_t end = entries ? keyed_count_below(&module->spelling_index, hash + 1) : module->symbols.count;
	const struct function *older = NULL;
	for (size_t i = first; i < end; i++) {
		const struct symbol *candidate = &module->symbols.items[entries ? entries[i].symbol : i];
		if (candidate->name[0] != symbol[0] || !symbol_is_function(candidate) ||
		    strcmp(candidate->name, symbol) != 0)
			continue;
		const struct function *function = entry_at(module, candidate->address);
		if (function && !(candidate->version & VERSION_HIDDEN))
			return function;
		older = older ? older : function;
	}
	return older;
}

const char *module_suggest(struct module *module, const char *name)
{
	module_load_symbols(module);
	struct suggestion suggestion = { .wanted = name };
	vector_each(symbol, &module->symbols) {
		if (!symbol_is_function(symbol) || !entry_at(module, symbol->address))
			continue;
		char *demangled = name_demangled(symbol->name, DEMANGLE_SHORT);
		suggestion_offer(&suggestion, demangled ? demangled : symbol->name);
		if (demangled && suggestion.best == demangled)
			keep_name(module, demangled);
		else
			free(demangled);
	}
	return suggestion.best;
}

const struct function *module_cold_owner(struct module *module, const struct function *part)
{
	size_t count;
	const struct symbol *symbols = module_symbols_at(module, part->address, &count);
	const char *suffix = count ? strstr(symbols->name, ".cold") : NULL;
	scoped_memory char *name =
		suffix ? text_format("%.*s", (int)(suffix - symbols->name), symbols->name) : NULL;
	return name ? module_find(module, name) : NULL;
}
