// Places in the program where clients act, whichever engine runs it. Probes and wrapped functions are built
// on these.
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "client/host/core/needs.h"
#include "client/host/core/thread.h"

enum outcome {
	OUTCOME_GO_ON,
	OUTCOME_SKIP_AFTER, // from `before`: its `after` is not wanted for this call
	OUTCOME_REDIRECT,   // go on at the context's pc and xsp, with no further `before`
};

struct action;
struct hook;

typedef uint32_t quick_half(dr_mcontext_t *context, void *pouch, struct action *action);

enum { QUICK_REQUEST = 0x5d3a };

// The context is DR_MC_INTEGER | DR_MC_CONTROL, with xmm0-15 under NEEDS_XMM. Its `pc` is the site's address,
// or for `after` the return address, with `xsp` just above that. Changes to it take effect, those to `pc`
// only with OUTCOME_REDIRECT. The code that calls these uses general registers alone.
struct action {
	enum outcome (*before)(struct action *action, dr_mcontext_t *context, void *pouch); // or NULL
	// For a function's entry only, or NULL. It runs when a call that began with the action in place
	// returns, even if the action has been removed since. Such actions end in reverse order.
	enum outcome (*after)(struct action *action, dr_mcontext_t *context, void *pouch);
	// Or NULL: in place of `after`, once it is sure that the call will never return.
	void (*abandoned)(struct action *action, void *pouch);
	// One of those faulted. The action has been removed, and the program goes on as it was.
	void (*faulted)(struct action *action);
	// Or NULL. Its module has gone, and it has been removed. Called under host_lock().
	void (*unloaded)(struct action *action);
	// Or NULL. While the patch engine has no other action at the site, and this one has no needs, they
	// stand in for `before` and `after`. They can be a client's own functions: a result means nothing
	// unless its upper half is QUICK_REQUEST, and then it goes to `obey`, if there is one.
	quick_half *quick_before, *quick_after;
	enum outcome (*obey)(struct action *action, uint32_t request);
	uint32_t pouch_bytes; // kept from `before` to `after`; not zeroed
	int32_t priority;     // the lowest acts first
	enum needs needs;
	// The sites' own.
	uint32_t lone_record_bytes; // if it has an `after` and no needs; otherwise 0
	bool is_removed;
	uint64_t removal; // counts them; 0 after a fault
	struct site *site;
};

// So most records have one size, for which the thunks are quicker.
enum { LEAST_POUCH_ROOM = 16 };

static inline uint32_t pouch_room(const struct action *action)
{
	return action->pouch_bytes < LEAST_POUCH_ROOM ? LEAST_POUCH_ROOM : (action->pouch_bytes + 7) & -8U;
}

struct action_list {
	struct action *lone; // or NULL: see site_entry.S
	uint32_t count, record_bytes;
	bool has_record;
	struct action *of[];
};

enum site_wants { WANTS_HITS = 1, WANTS_RETURNS = 2 };

struct site {
	struct action_list *actions; // NULL when there are none; replaced whole
	uint64_t address;
	struct loaded_module *module; // NULL for generated code
	uint32_t number;
	enum site_wants wants; // only grows
	bool is_entry;         // so a branch back to it from within its function is no hit
	bool is_resolver;      // an IFUNC's, which stands for the function that it will choose
	// The sites' own.
	bool is_go, may_replace_return, is_changed, was_used;
	uint64_t choice; // of a resolver
	VECTOR(struct action *) wanted;
};

// These need host_lock().

// The action's memory must last for good if it has an `after`, and otherwise until sites_await() has returned
// true. It acts from the next sites_commit(). Returns why it cannot be added, or NULL.
const char *sites_add(uint64_t address, struct action *action);
// Hits that are under way may still run it, so each hit runs either it or what the same commit puts in its
// place.
void sites_remove(struct action *action);
// The host does this itself after dr_client_main() and after module events; there it is put off until then.
bool sites_commit(struct error *err);
void sites_visit(void (*visit)(struct site *site, void *user), void *user);

// Without host_lock(): waits until no other thread can still begin a removed action's `before`. Returns
// whether they have all left them, too. The calling thread may itself be in one.
bool sites_await(void);

// For an engine that calls them by itself, on the thread's own stack, with the general registers and flags in
// the context and the vector registers live. No return address is replaced.

// Says whether sites_returned() is due when the call returns. `may_be_tail_call` matters only where an
// earlier call had the same frame and return address.
enum outcome sites_hit(struct site *site, dr_mcontext_t *context, bool may_be_tail_call,
		       bool *wants_return_ret);
// Ends all calls in the frame. The context's `pc` is the return address, and its `xsp` just above that.
enum outcome sites_returned(dr_mcontext_t *context);
// The resolver at the site with this number has returned.
void sites_resolved(uint32_t number, uint64_t function);

// From within an action.

// The thread gets this signal at the site, as if the instruction had raised it, once the actions are over.
void sites_raise(int signal);
// The vector and mask registers in full, for an action with NEEDS_WIDE.
void sites_get_vectors(dr_mcontext_t *context);
void sites_set_vectors(const dr_mcontext_t *context);

// For the host's own life.

void sites_prepare(void);
// Commits wait for the last of these to end.
void sites_hold_commits(void);
void sites_release_commits(void);
// For an engine that has just started.
void sites_arm_all(void);
void sites_unload(const struct loaded_module *module);
void sites_remove_all(void);
// Needs host_lock(). Meanwhile, hits run no action.
void sites_pause(bool is_paused);
void sites_after_fork(void);
// For the agent.
void sites_returned_to_stub(struct hook *hook, uint64_t return_address);
