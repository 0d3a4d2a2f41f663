#pragma once

enum mood { SAD = -1, GLAD = 200 };

struct pair {
	long low, high;
};

struct large {
	long words[3];
};

struct shape {
	unsigned flag : 1;
	int small : 5;
	unsigned long wide : 40;
	union {
		int inner;
		float other;
	};
	short grid[2][3];
	enum mood mood;
};

void keep(void *address);
void marked(long n);
