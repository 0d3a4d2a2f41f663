// Calls shop::total five times; the last call panics.
mod shop {
    #[inline(never)]
    pub fn total(n: usize) -> usize {
        if n == 5 {
            panic!("too many");
        }
        3 * n + 1
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let first = std::env::args().count();
    for n in first..first + 5 {
        println!("{:?}", std::panic::catch_unwind(|| shop::total(n)).ok());
    }
}
