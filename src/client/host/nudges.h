// The thread that takes nudges. Only a process whose clients want them has one.
#pragma once

#include "client/host/core/host.h"

// A nudge event needs this: starts the thread that takes nudges, if it is not yet there.
void nudges_listen(void);
// Queues a nudge for this process.
bool nudges_send_own(client_id_t client, uint64_t argument);
bool nudges_take_foreign(const void *info);
// Has the listening thread make the same system call.
void nudges_change_identity(int64_t number, const uint64_t arguments[6]);
void nudges_after_fork(void);
void nudges_stop(void);
