# Function calls, method calls, dict updates and string keys; prints a checksum.


def fib(n: int) -> int:
    return n if n < 2 else fib(n - 1) + fib(n - 2)


class Tally:
    def __init__(self) -> None:
        self.counts: dict[str, int] = {}

    def add(self, key: str, amount: int) -> None:
        self.counts[key] = self.counts.get(key, 0) + amount


def step(x: int) -> int:
    return (x * 1103515245 + 12345) & 0x7FFFFFFF


def main() -> None:
    tally = Tally()
    x = 1
    for i in range(900_000):
        x = step(x)
        tally.add("k%d" % (x % 20011), i & 255)
    checksum = 0
    for key, count in sorted(tally.counts.items()):
        checksum = (checksum * 31 + len(key) + count) % 1000000007
    print(fib(31), len(tally.counts), checksum)


main()
