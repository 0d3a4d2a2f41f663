// Moves many of the places in files of -persist, and mends their checksums: scramble_places SEED FILE...
#include <stddef.h> // for hashtab.h

#include <fcntl.h>
#include <libiberty/hashtab.h>
#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

enum { KEY_BYTES = 76 };

int main(int count, char **words)
{
	static uint32_t places[1 << 16];
	unsigned seed = (unsigned)strtoul(words[1], NULL, 10);
	for (int i = 2; i < count; i++) {
		uint64_t checksum;
		int fd = open(words[i], O_RDWR);
		ssize_t size = pread(fd, places, sizeof(places), KEY_BYTES + sizeof(checksum));
		if (size <= 0)
			return 1;
		// Into the middle of an instruction and by another way, or anywhere at all.
		for (size_t at = 0; at < (size_t)size / sizeof(*places); at++)
			if (rand_r(&seed) % 2)
				places[at] ^= (uint32_t)rand_r(&seed) >> (at % 4 ? 24 : rand_r(&seed) % 24);
		checksum = iterative_hash(places, (size_t)size, 0);
		if (pwrite(fd, &checksum, sizeof(checksum), KEY_BYTES) < 0 ||
		    pwrite(fd, places, (size_t)size, KEY_BYTES + sizeof(checksum)) < 0)
			return 1;
		close(fd);
	}
}
