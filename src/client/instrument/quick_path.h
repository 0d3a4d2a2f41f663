// Many callees need more than the general registers only now and then, to empty a buffer for instance. Their
// *quick path* is a copy of the code that needs no more. Where that ends, it saves the rest of the state, and
// goes on in the function itself.
#pragma once

enum { QUICK_PATH_BYTES = 8192 };

// Pages for munmap(); or NULL if the function never returns by such a path.
void *quick_path_of(void *function);
