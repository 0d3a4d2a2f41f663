# Writes about 22 MB of fixed pseudo-random prose to stdout, as input for gzip.
import sys

state = 1


def rand(bound: int) -> int:
    global state
    state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
    return (state >> 33) % bound


LETTERS = "eeeeeetttttaaaaooooiiinnnssshhrrddllcumwfgypbvk"
words = ["".join(LETTERS[rand(len(LETTERS))] for _ in range(2 + rand(8))) for _ in range(5000)]
written = 0
while written < 22_000_000:
    line = " ".join(words[rand(1 + rand(len(words)))] for _ in range(12)) + "\n"
    written += sys.stdout.write(line)
