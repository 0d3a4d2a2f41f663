// The agent's entry points for trampolines: one list for `enum agent_hook` and for the image's header.
// Included with HOOK(NAME, name) defined.

// Before a system call; leaves an `enum verdict` in %rcx.
HOOK(SYSCALL, syscall)
// After one that got VERDICT_WATCH.
HOOK(AFTER_SYSCALL, after_syscall)
// Jumped to, as the stack may be gone; if it declines, it jumps to %rcx.
HOOK(THREAD_EXIT, thread_exit)
// See REPLACE_*.
HOOK(REPLACE_RETURN, replace_return)
// At the entry of a function that reads its return address.
HOOK(SHOW_RETURN, show_return)
// At its exits.
HOOK(HIDE_RETURN, hide_return)
// At the return of an IFUNC's resolver, whose number is in the nopl.
HOOK(RESOLVED, resolved)
// At the entry of _dl_find_object; leaves a stand-in for it, or 0, in %rcx.
HOOK(FIND_OBJECT, find_object)
// The same for dl_iterate_phdr; the stand-in takes the real one in %rdx.
HOOK(ITERATE_OBJECTS, iterate_objects)
// Jumped to in place of the `ret` by which Go resumes a preempted goroutine.
HOOK(END_PREEMPTION, end_preemption)
// Records an entry or an exit; the nopl has the low bits of the event's `what`.
HOOK(EVENT, event)
// The same without the cycle counter, or with EVENT_IN_GO.
HOOK(EVENT_SLOWLY, event_slowly)
