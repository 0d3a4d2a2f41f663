// Functions whose debug information, from gcc -O2, names a wrong place or suggests the wrong convention.
#define WHOLE __attribute__((noipa))

WHOLE __int128 never_copied(int a, __int128 b)
{
	return b + a;
}

WHOLE __attribute__((ms_abi)) __int128 in_a_vector(double a)
{
	return (long)a + 1;
}

// clang-format off
WHOLE int promoted(a, b) float a; short b;
{
	return (int)a + b;
}
// clang-format on

int main(void)
{
	return never_copied(1, (__int128)5 << 64) + in_a_vector(6) + promoted(1.5F, 2) == 0;
}
