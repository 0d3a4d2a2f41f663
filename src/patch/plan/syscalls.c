#include "patch/plan/syscalls.h"

#include "arch/x86_64/effects.h"
#include "patch/analysis/references.h"

enum {
	SURROUNDINGS = 48,   // bytes on each side of an undescribed site that have to look like code
	LONGEST_GLANCE = 32, // bytes
	MOST_STEPS = 2000,   // instructions looked at in search of a number
	MOST_JOINS = 128,    // and places where paths meet
};

struct search {
	struct code_map *map;
	made_up_functions *made_up;
	struct body body;
	const struct function *analyzed;
	sightings suspects;
};

// A register's value before the instruction at an address.
struct question {
	uint64_t address;
	unsigned gpr;
};

struct inquiry {
	struct body *body;
	struct question asked[MOST_JOINS];
	size_t count;
	int steps;
	int64_t value; // on the paths followed so far
};

static bool ask(struct inquiry *inquiry, struct question question)
{
	for (size_t i = 0; i < inquiry->count; i++)
		if (inquiry->asked[i].address == question.address && inquiry->asked[i].gpr == question.gpr)
			return true;
	if (inquiry->count == MOST_JOINS)
		return false;
	inquiry->asked[inquiry->count++] = question;
	return true;
}

// Follows one path back, and queues those that join it. False if the value on it is unknown, or differs.
static bool answer(struct inquiry *inquiry, struct question question)
{
	struct body *body = inquiry->body;
	const struct part *part = body_part(body, question.address);
	for (struct instruction i = { .address = question.address }; inquiry->steps++ < MOST_STEPS;) {
		unsigned marks = body_marks(body, part, i.address, 1);
		if ((marks & BYTE_PINNED) || i.address == body->entry)
			return false;
		const struct branch *first =
			marks & BYTE_TARGET ? body_branch_to(body, i.address, NULL) : NULL;
		for (const struct branch *joining = first; joining;
		     joining = body_branch_to(body, i.address, joining)) {
			struct instruction branch;
			if (!body_instruction(body, joining->source, &branch) ||
			    writes_register(&branch, question.gpr) ||
			    !ask(inquiry, (struct question){ branch.address, question.gpr }))
				return false;
		}
		if (!body_previous(body, i.address, &i) || !falls_through(&i))
			return first != NULL;
		if (is_call(&i) && is_clobbered_by_calls(question.gpr))
			return false;
		if (!writes_register(&i, question.gpr))
			continue;
		if (copies_register(&i)) {
			question.gpr = i.form.second;
			continue;
		}
		int64_t value;
		if (!loads_constant(&i, &value) || value < 0 || value > UINT16_MAX ||
		    (inquiry->value != SYSCALL_UNKNOWN && inquiry->value != value))
			return false;
		inquiry->value = value;
		return true;
	}
	return false;
}

static int64_t number_at(struct body *body, uint64_t address)
{
	struct inquiry inquiry = { .body = body, .value = SYSCALL_UNKNOWN };
	ask(&inquiry, (struct question){ address, SYSCALL_NUMBER_GPR });
	for (size_t i = 0; i < inquiry.count; i++)
		if (!answer(&inquiry, inquiry.asked[i]))
			return SYSCALL_UNKNOWN;
	return inquiry.value;
}

// The stretch around an address that no function covers, made up or not.
static struct address_range gap_around(struct search *search, const struct scanned_code *section,
				       uint64_t address)
{
	uint64_t start = section->address;
	uint64_t end = section->address + section->size;
	size_t count;
	const struct function *functions = module_functions(search->map->module, &count);
	size_t next = count_below_key(functions, count, sizeof(*functions), address);
	if (next > 0 && function_end(&functions[next - 1]) > start)
		start = function_end(&functions[next - 1]);
	if (next < count && functions[next].address < end)
		end = functions[next].address;
	return (struct address_range){ start, end - start };
}

// An instruction's start, far enough back to judge the surroundings by.
static uint64_t start_before(struct code_map *map, struct address_range gap, uint64_t address)
{
	for (uint64_t at = address - SURROUNDINGS; at > gap.address && at < address; at--) {
		unsigned starts = code_find_starts(map, at);
		if (starts && !(starts & (starts - 1)))
			return at - (unsigned)__builtin_ctz(starts);
		if (address - at > 4 * (uint64_t)SURROUNDINGS)
			return at;
	}
	return gap.address;
}

// The straight run of instructions around a site, if it is one. The bytes may be data, so they must either
// load a number just before, or all look like code.
static bool find_run(struct code_map *map, struct address_range gap, uint64_t site, bool has_number,
		     struct address_range *run)
{
	uint64_t start = start_before(map, gap, site);
	struct instruction i;
	uint64_t at = start;
	while (at < site) {
		bool is_code = code_decode(map, at, &i) && !i.form.is_odd;
		if (!is_code && !has_number)
			return false;
		bool is_before_run = !is_code || !falls_through(&i) || (at == start && is_filler(&i));
		at = is_code ? instruction_end(&i) : at + 1;
		start = is_before_run ? at : start;
	}
	if (at != site)
		return false;
	uint64_t end = 0;
	uint64_t gap_end = gap.address + gap.size;
	for (uint64_t last_site = site; at < gap_end && at < last_site + SURROUNDINGS;
	     at = instruction_end(&i)) {
		if (!code_decode(map, at, &i) || i.form.is_odd || instruction_end(&i) > gap_end) {
			if (!has_number)
				return false;
			break;
		}
		if (!end && i.form.operation == DOES_SYSCALL)
			last_site = at;
		if (!end && !falls_through(&i))
			end = instruction_end(&i);
	}
	*run = (struct address_range){ start, (end ? end : at) - start };
	return start + run->size >= site + SYSCALL_SIZE;
}

static bool is_labelled_as_data(struct code_map *map, uint64_t address)
{
	size_t count;
	const struct label *labels = module_labels(map->module, &count);
	size_t after = count_below_key(labels, count, sizeof(*labels), address + 1);
	return after > 0 && labels[after - 1].is_object &&
	       address - labels[after - 1].address < labels[after - 1].size;
}

static const struct function *make_up_function(struct search *search, const struct scanned_code *section,
					       uint64_t site, bool has_number)
{
	made_up_functions *made_up = search->made_up;
	size_t next = made_up->count;
	while (next > 0 && made_up->items[next - 1]->address > site)
		next--;
	uint64_t floor = next > 0 ? function_end(made_up->items[next - 1]) : 0;
	if (floor > site)
		return made_up->items[next - 1];
	struct address_range run;
	if (is_labelled_as_data(search->map, site) ||
	    !find_run(search->map, gap_around(search, section, site), site, has_number, &run))
		return NULL;
	uint64_t end = run.address + run.size;
	if (next < made_up->count && made_up->items[next]->address < end)
		end = made_up->items[next]->address;
	struct function *function = allocate(1, sizeof(*function));
	function->address = run.address > floor ? run.address : floor;
	function->size = end - function->address;
	vector_insert(made_up, next, function);
	return function;
}

// Whether the site is one of its function's instructions.
static bool analyze_around(struct search *search, const struct syscall_site *site, enum body_scope scope)
{
	struct body *body = &search->body;
	bool is_done =
		search->analyzed == site->function && (!(body->scope & BODY_LOCAL) || (scope & BODY_LOCAL));
	if (!is_done)
		search->analyzed = body_analyze(body, search->map, site->function, scope | BODY_ALL_CODE)
					   ? site->function
					   : NULL;
	struct instruction i;
	return search->analyzed && body_instruction(body, site->address, &i);
}

static bool confirm_site(struct search *search, const struct scanned_code *section, bool has_number,
			 struct syscall_site *site)
{
	const struct function *described = module_function_at(search->map->module, site->address);
	site->function = described ? described : make_up_function(search, section, site->address, has_number);
	if (!site->function)
		return false;
	if (!analyze_around(search, site, BODY_LOCAL))
		return false;
	site->number = number_at(&search->body, site->address);
	// Branches from elsewhere are to be expected in a cold part or a fragment.
	if (site->number != SYSCALL_UNKNOWN && !site->function->is_entry)
		site->number = analyze_around(search, site, 0) ? number_at(&search->body, site->address)
							       : SYSCALL_UNKNOWN;
	return true;
}

// The constant that a short, straight run loads before a site, or SYSCALL_UNKNOWN. It looks for no far branch
// into the run, and takes for granted that the site is an instruction.
static int64_t number_at_a_glance(struct search *search, const struct scanned_code *section, size_t site)
{
	struct code_map *map = search->map;
	size_t load = site;
	do {
		if (load == 0 || site - load == LONGEST_GLANCE)
			return SYSCALL_UNKNOWN;
	} while (!scan_number_load(section, --load));
	struct instruction i;
	int64_t number;
	if (!code_decode(map, section->address + load, &i) || !loads_constant(&i, &number))
		return SYSCALL_UNKNOWN;
	uint64_t start = instruction_end(&i);
	uint64_t end = section->address + site;
	while (instruction_end(&i) < end)
		if (!code_decode(map, instruction_end(&i), &i) || i.form.flow != FLOW_NEXT || i.form.is_odd ||
		    writes_register(&i, SYSCALL_NUMBER_GPR))
			return SYSCALL_UNKNOWN;
	if (instruction_end(&i) != end)
		return SYSCALL_UNKNOWN;
	search->suspects.count = 0;
	short_branches_to(map, start, end + 1, &search->suspects);
	vector_each(suspect, &search->suspects)
		if (reference_confirm(map, suspect, &i))
			return SYSCALL_UNKNOWN;
	return number;
}

void syscalls_find(struct code_map *map, made_up_functions *made_up, bool (*wanted)(int64_t number),
		   syscall_sites *sites)
{
	struct search search = { .map = map, .made_up = made_up };
	vector_each(section, &map->sections) {
		for (size_t at = 0; (at = scan_for_syscall(section, at)) < section->size;
		     at += SYSCALL_SIZE) {
			struct syscall_site site = { .address = section->address + at };
			int64_t number = number_at_a_glance(&search, section, at);
			bool has_number = number != SYSCALL_UNKNOWN;
			if (has_number ? !wanted(number) : !(code_guess_starts(map, site.address) & 1))
				continue;
			if (confirm_site(&search, section, has_number, &site) &&
			    (site.number == SYSCALL_UNKNOWN || wanted(site.number)))
				vector_push(sites, site);
		}
	}
	body_free(&search.body);
	vector_free(&search.suspects);
}
