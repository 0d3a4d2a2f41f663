// Puts a subject's patches into a process.
#pragma once

#include "control/inject/link.h"
#include "control/inject/run_memory.h"
#include "control/select/subject.h"
#include "process/signal_frames.h"
#include "protocol/notes.h"

// What an injection must see to besides the threads' registers.
struct arrival {
	signal_frame_list frames;
	VECTOR(struct arena) arenas; // whose traps wait until the threads have joined
};

// What a process ran until its exec.
struct former_program {
	const struct module_file *file; // or NULL
	char name[PROGRAM_NAME_BYTES];
};

typedef VECTOR(const struct patched_function *) function_list;

// A process that has an agent.
struct destination {
	struct link *link;
	struct subjects *subjects;
	const struct run_memory *memory;
	const struct module_file *program;
	const struct former_program *former; // or NULL
	uint64_t script;                     // where the script image is
	// The threads that could be running the code. They are stopped, and are moved if they stand in the
	// way.
	struct stopped_process *stopped;
	// The code in memory may differ from the file, or the file may be one that the process could not read
	// itself.
	bool must_compare;
	struct arrival *arrival; // or NULL
};

bool place_subject(const struct destination *to, struct subject *subject, uint64_t bias, struct error *err);

// The subject that an arena's `module` stands for, or NULL; and the resolver with a hook's number.
struct subject *subject_of_tag(const struct subjects *subjects, uint64_t tag);
const struct patched_function *resolver_of(const struct subject *subject, uint64_t number);

// What an IFUNC's resolver chose, in a module that was placed with the given tag and bias.
struct choice {
	uint64_t tag, bias, address;
	const struct patched_function *resolver;
	bool has_other_threads; // that have run probed code
	pid_t asker;            // the thread that waits in the mailbox
};

// Probes the chosen function, wherever it is. Other threads are stopped for that if they are not already.
bool place_choice(const struct destination *to, const struct choice *choice, struct error *err);
// The same for a module that has yet to be placed.
bool note_choice(const struct destination *to, const struct choice *choice, struct error *err);
// Lets backtraces start in the vDSO, if it can be read. Nothing there is patched.
void place_vdso_notes(const struct destination *to);
