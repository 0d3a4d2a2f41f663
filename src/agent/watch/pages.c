// The slower way to watch: a page is protected, and each instruction that faults on it is stepped with the
// page open. Without protection keys it is open to all threads meanwhile.
#include "agent/core/mailbox.h"
#include "agent/core/threads.h"
#include "agent/watch/internal.h"

enum { PAGE_LIMIT = 1 << 16, TRAP_FLAG = 0x100, FAULT_IS_WRITE = 2, FAULT_IS_FETCH = 16 };

static struct page {
	uint64_t address;
	uint32_t users, readers;  // cells
	uint32_t openings[2];     // steps that read, and that write
	uint8_t original, actual; // protections
	uint8_t key;
	uint32_t next; // in its bucket: 0, or 1 + an index
} * pages;

static uint32_t *buckets; // PAGE_LIMIT of them, after the pages
#define TABLE_BYTES (PAGE_LIMIT * (sizeof(*pages) + sizeof(*buckets)))

static uint32_t page_count, lock;
static bool has_given_up;
// A fault may be for protection that has ended since, so it is tried again once for each of these.
static uint32_t releases;

static uint32_t *bucket_of(uint64_t address)
{
	return &buckets[(address / PAGE_BYTES * 0x9e3779b97f4a7c15ULL >> 32) % PAGE_LIMIT];
}

// It ends even without the lock.
static struct page *page_at(uint64_t address)
{
	uint32_t steps = page_count;
	for (uint32_t next = steps ? *bucket_of(address) : 0; next && steps--; next = pages[next - 1].next)
		if (pages[next - 1].address == (address & -PAGE_BYTES))
			return &pages[next - 1];
	return NULL;
}

static uint32_t *link_to(const struct page *page)
{
	uint32_t *link = bucket_of(page->address);
	while (&pages[*link - 1] != page)
		link = &pages[*link - 1].next;
	return link;
}

bool pages_are_near(uint64_t sp)
{
	return page_at(sp - PAGE_BYTES) || page_at(sp) || page_at(sp + PAGE_BYTES);
}

static bool give_key(struct page *page)
{
	uint8_t key = page->users && !has_given_up ? (uint8_t)key_for(page->readers) : 0;
	if (key != page->key && SYS(pkey_mprotect, page->address, PAGE_BYTES, page->original, key) < 0)
		return false;
	page->key = key;
	return true;
}

static bool protect(struct page *page)
{
	uint8_t wanted = page->original;
	if (key_for(false))
		return give_key(page);
	if (page->users && !page->openings[true] && !has_given_up)
		wanted = page->readers && !page->openings[false] ? PROT_NONE : wanted & ~PROT_WRITE;
	if (wanted != page->actual && SYS(mprotect, page->address, PAGE_BYTES, wanted) < 0)
		return false;
	page->actual = wanted;
	return true;
}

static void update(struct page *page)
{
	protect(page);
	if (page->users || page->openings[false] || page->openings[true])
		return;
	*link_to(page) = page->next;
	const struct page *last = &pages[page_count - 1];
	if (page != last) {
		*page = *last;
		*link_to(last) = (uint32_t)(page - pages) + 1;
	}
	page_count--;
	releases++;
}

void pages_remove(struct range range, bool with_reads)
{
	watch_lock(&lock);
	for (uint64_t at = range.start & -PAGE_BYTES; range.size && at < range.start + range.size;
	     at += PAGE_BYTES) {
		struct page *page = page_at(at);
		if (!page)
			continue;
		page->users--;
		page->readers -= with_reads;
		update(page);
	}
	watch_unlock(&lock);
}

// Returns why it cannot be watched, or NULL.
static const char *take_page(uint64_t address, int64_t protection, bool with_reads)
{
	struct page *page = page_at(address);
	if (!page && (protection < 0 || protection == PROTECTION_UNMAPPED))
		return "--slow-watch needs memory that is mapped, in a process that Stylet may look at";
	if (!page && protection & PROT_EXEC)
		return "--slow-watch cannot watch a page that holds code";
	if (!page && page_count == PAGE_LIMIT)
		return "--slow-watch can watch at most 65536 pages; watch shorter ranges";
	if (!page) {
		page = &pages[page_count++];
		*page = (struct page){ address, .original = (uint8_t)protection,
				       .actual = (uint8_t)protection, .next = *bucket_of(address) };
		*bucket_of(address) = page_count;
	}
	page->users++;
	page->readers += with_reads;
	if (protect(page))
		return NULL;
	page->users--;
	page->readers -= with_reads;
	update(page);
	return "the process cannot protect the watched page";
}

const char *pages_add(struct thread *thread, struct range range, bool with_reads)
{
	if (!pages && !(pages = map_memory(TABLE_BYTES)))
		return "the process has no memory for a watch";
	buckets = (uint32_t *)(pages + PAGE_LIMIT);
	agent_status.has_watched_pages = true;
	int64_t answer = -1;
	for (uint64_t at = range.start & -PAGE_BYTES; at < range.start + range.size; at += PAGE_BYTES) {
		// The lock is not held over the request.
		watch_lock(&lock);
		if (!page_at(at) && (int64_t)at >= (answer & -PAGE_BYTES)) {
			watch_unlock(&lock);
			answer = mailbox_ask(
				thread, &(struct agent_request){ REQUEST_PROTECTION, .arguments = { at } },
				NULL);
			watch_lock(&lock);
		}
		const char *failure = take_page(at, answer < 0 ? answer : answer % PAGE_BYTES, with_reads);
		watch_unlock(&lock);
		if (!failure)
			continue;
		if (at > range.start)
			pages_remove((struct range){ range.start, at - range.start }, with_reads);
		return failure;
	}
	return NULL;
}

static void give_up(void)
{
	has_given_up = true;
	releases++;
	for (uint32_t i = 0; i < page_count; i++)
		protect(&pages[i]);
}

bool pages_give_up(uint64_t address)
{
	watch_lock(&lock);
	bool is_ours = !has_given_up && (address ? page_at(address) != NULL : page_count > 0);
	if (is_ours)
		give_up();
	watch_unlock(&lock);
	if (is_ours)
		count_missed_process();
	return is_ours;
}

static bool open_page(struct step *step, struct sigcontext *machine, struct page *page, uint64_t address)
{
	bool is_write = machine->err & FAULT_IS_WRITE;
	if (step->count == STEP_MOST_FAULTS)
		return false;
	page->openings[is_write]++;
	if (!step->count)
		*step = (struct step){ .pc = machine->rip, .was_stepping = machine->eflags & TRAP_FLAG };
	step->faults[step->count].address = address;
	step->faults[step->count++].is_write = is_write;
	machine->eflags |= TRAP_FLAG;
	keys_set(machine, is_write ? OPEN_TO_WRITE : OPEN_TO_READ);
	if (!key_for(false) && threads_alive() > 1)
		count_loss(LOSS_OPEN_PAGE);
	return protect(page);
}

bool pages_begin_step(struct thread *thread, struct sigcontext *machine, uint64_t address)
{
	uint8_t needed = machine->err & FAULT_IS_WRITE ? PROT_WRITE : PROT_READ;
	watch_lock(&lock);
	struct page *page = has_given_up ? NULL : page_at(address);
	bool is_ours = page && page->original & needed && !(machine->err & FAULT_IS_FETCH);
	bool is_over = !agent.shared || agent.shared->state != RUN_ACTIVE || !controller_is_alive();
	if (is_ours &&
	    (is_over || thread->really_blocked || !open_page(&thread->step, machine, page, address))) {
		give_up();
		if (!is_over)
			count_missed_process();
	}
	is_ours |= thread->releases_seen != releases;
	thread->releases_seen = releases;
	watch_unlock(&lock);
	return is_ours;
}

void pages_end_step(struct thread *thread, struct sigcontext *machine)
{
	struct step *step = &thread->step;
	if (!step->count)
		return;
	watch_lock(&lock);
	for (uint32_t i = 0; i < step->count; i++) {
		struct page *page = page_at(step->faults[i].address);
		if (page && page->openings[step->faults[i].is_write]) {
			page->openings[step->faults[i].is_write]--;
			update(page);
		}
	}
	watch_unlock(&lock);
	step->count = 0;
	keys_set(machine, SHUT);
	// If a signal came just as the step was being resumed, its handler starts with this thread's own
	// rights.
	keys_shut();
	if (!step->was_stepping)
		machine->eflags &= ~(uint64_t)TRAP_FLAG;
}

// The threads that had pages open have stayed behind.
void pages_after_fork(void)
{
	lock = 0;
	for (uint32_t i = page_count; i--;) {
		pages[i].openings[false] = pages[i].openings[true] = 0;
		pages[i].actual = UINT8_MAX;
		update(&pages[i]);
	}
}

void pages_forget(void)
{
	give_up();
	keys_forget();
	if (pages)
		SYS(munmap, (uint64_t)pages, TABLE_BYTES);
	pages = NULL;
	page_count = lock = 0;
	has_given_up = false;
	agent_status.has_watched_pages = false;
}
