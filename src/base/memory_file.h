#pragma once

// A memfd that takes seals and is closed at an exec; or -1, with errno set.
int memory_file_create(const char *name);
