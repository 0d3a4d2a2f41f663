// Requests of agents, as the controller takes them from a process whose memory it cannot open. All that would
// act on a process, or open a file that a request names, is stood in for.
#include "control/job.h"
#include "hosting.h"

enum { FOLLOWER_NUMBER = 1 };

static struct job job;
static struct module_file *library;

struct module_file *__real_catalog_open(struct catalog *catalog, const char *location, const char *path,
					struct error *err);

struct module_file *__wrap_catalog_open(struct catalog *catalog, const char *location, const char *path,
					struct error *err)
{
	touch(location, strlen(location));
	touch(path, path ? strlen(path) : 0);
	return __real_catalog_open(catalog, SAMPLES "holes.so", NULL, err);
}

pid_t __wrap_find_process(const void *asked, const void *relative, pid_t inner_pid)
{
	(void)asked, (void)relative, (void)inner_pid;
	return 0;
}

void __wrap_tracee_interrupt(pid_t tid)
{
	(void)tid;
}

static bool refuse(struct error *err)
{
	return fail(err, "the fuzzer has no process");
}

bool __wrap_place_subject(const void *to, const void *subject, uint64_t bias, struct error *err)
{
	(void)to, (void)subject, (void)bias;
	return refuse(err);
}

bool __wrap_place_choice(const void *to, const void *choice, struct error *err)
{
	(void)to, (void)choice;
	return refuse(err);
}

bool __wrap_remove_probes(const void *link, const void *abandoned, struct error *err)
{
	(void)link, (void)abandoned;
	return refuse(err);
}

void __wrap_exec_watch(const void *asked, pid_t tid, const char *location, const char *name)
{
	(void)asked, (void)tid;
	touch(location, strlen(location));
	touch(name, strlen(name));
}

static void take_notice(const char *text)
{
	touch(text, strlen(text));
}

static void prepare(void)
{
	static const char text[] = "probe process(\"*\").function(\"*\") { println(usymname(uaddr())) }";
	static struct script script;
	static struct run_options options = { .warn = take_notice };
	static struct hosting hosting;
	struct error err;
	EXPECT(compile_for_sample(
		&script, (struct cursor){ .next = (const uint8_t *)text, .left = strlen(text) }, TO_RUN));
	hosting_start(&hosting, &script);
	job = (struct job){ .options = &options,
			    .script = &script,
			    .host = hosting.host,
			    .memory = { .shared = hosting.shared, .layout = hosting.layout },
			    .subjects = { .selection = &job.selection,
					  .sites = &job.sites,
					  .sink = take_notice,
					  .frame_names = script_host_frame_names(hosting.host) } };
	job.memory.layout.mailboxes = hosting.layout.output; // which has room, and is not in use
	sites_init(&job.sites, hosting.shared, &hosting.layout, true);
	selection_init(&job.selection, &script);
	EXPECT(library = __wrap_catalog_open(&job.selection.catalog, "", NULL, &err));
	subject_for(&job.subjects, library, ROLE_LIBRARY, NULL);
	follower_add(&job, (struct follower){ .number = FOLLOWER_NUMBER,
					      .link = { .pid = getpid(), .memory = -1 } });
}

// What the input says of a mailbox.
struct written_box {
	uint8_t owner, newborn, has_endless_data, is_own;
	struct agent_request request;
	char data[24];
};

static void run_mailbox(struct cursor input)
{
	struct written_box written;
	if (!cursor_copy(&input, &written, sizeof(written)))
		return;
	struct mailbox *box = &run_mailboxes(&job.memory)[written.owner % MAILBOX_COUNT];
	*box = (struct mailbox){ .owner = written.owner,
				 .state = MAILBOX_ASKING,
				 .newborn = written.newborn,
				 .letter = { .is_unread = true, .request = written.request } };
	box->letter.request.pid = written.is_own ? getpid() : written.request.pid;
	memset(box->letter.data, written.has_endless_data, sizeof(box->letter.data));
	memcpy(box->letter.data, written.data, sizeof(written.data));
	requests_serve(&job);
	EXPECT(box->state == MAILBOX_ANSWERED);
}

static void seed_mailboxes(void)
{
	uint64_t function = module_find(library->module, "before")->address;
	const uint64_t arguments[][4] = { { 1 << 20, 0, 3, 8192 },
					  { 0, function + 5, 1, 1 },
					  { UINT64_C(1) << FRAME_MODULE_SHIFT | function, STYLE_FILE_LINE } };
	for (uint32_t kind = 0; kind <= REQUEST_NAME; kind++) {
		for (size_t i = 0; i < COUNT(arguments); i++) {
			struct written_box box = { FOLLOWER_NUMBER, 0, 0, true, { .kind = kind },
						   "/a (deleted)" };
			memcpy(box.request.arguments, arguments[i], sizeof(arguments[i]));
			add_seed(&box, sizeof(box));
		}
	}
}

FUZZ_TARGET(mailbox, .prepare = prepare, .run = run_mailbox, .make_seeds = seed_mailboxes,
	    .keeps_offsets = true, .most_bytes = sizeof(struct written_box), .short_runs = 400);
