// What the files of this folder share.
#pragma once

#include "client/boot/boot.h"
#include "client/host/core/lock.h"
#include "client/host/engine.h"
#include "protocol/hosted.h"

// agent_link.c

// Maps the agent, once.
bool agent_link(struct error *err);

// clients.c

bool clients_are_linked(void);
bool clients_load(struct error *err);
void clients_start(void);
// Runs their libraries' destructors, and flushes their streams.
void clients_finish(void);
void clients_unload(void);

// detaching.c

// For a thread that another process has started.
__attribute__((noreturn)) void detach_errand(struct boot_reply *reply);
// The program is about to do what it cannot under a host. Returns whether it is free now.
bool detach_for(enum obstacle obstacle);

// ending.c

// With the program's threads let out, or about to end.
void host_run_exit_events(void);
// After them, so that a new host can be set up.
void host_forget_clients(void);
// Only one thread at a time may end or detach the clients. False if one is at it.
bool ending_claim(void);
void ending_release(void);
// For the agent.
void ending_of_thread(int status);
void ending_of_process(int status);
void ending_by_signal(void);

// errands.c

// For a thread that has joined: runs `work` on its own stack, open.
void host_run_inside(void (*work)(void *user), void *user);
// The same for one that another process has started. False if there is no memory.
bool host_run_as_ours(void (*work)(void *user), void *user);
// Until the process that started this thread has let the program's threads go. False if it seems to have
// died.
bool host_await_release(const struct boot_reply *reply);
// Answers that process, and ends the thread.
__attribute__((noreturn)) void host_reply(struct boot_reply *reply, bool ok, const struct error *err);

// following.c

void following_before_fork(void);
void following_after_fork(bool is_child);
void following_before_exec(int directory, const char *path, uint64_t environment);
void following_exec_failed(void);

// holding.c

// Takes in all of the program's threads, or lets them out. The calling thread sees to itself.
bool hold_take(struct error *err);
bool hold_let_go(struct error *err);
// Whether a thread with this %gs base can be taken in.
bool hold_check_gs(uint64_t base, struct error *err);

// known_functions.c

// Tells the analysis of callbacks about the library's own functions.
void known_functions_declare(void);

// leaving.c

// With no thread held and the exit events over: ends the host's threads, and gives the last signals back.
void host_leave_process(void);

// start.c

// Reads the settings and links the agent.
bool host_prepare(const char *settings_text, struct error *err);
// On a thread that has joined and is open: loads and starts the clients, and chooses the engine.
bool host_set_up(struct error *err);

// trial.c

// Runs `work`, which fails if a client faults, aborts or exits in it. The host is then fit only for leaving.
bool trial_run(bool (*work)(struct error *err), struct boot_rescue *rescue, struct error *err);
