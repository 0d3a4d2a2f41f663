use std::hint::black_box;

pub struct Point {
    x: i32,
    y: i64,
}

#[inline(never)]
#[no_mangle]
pub fn scale(small: i8, large: u64, at: &Point, text: &str, ratio: f64) -> i64 {
    small as i64 + large as i64 + at.x as i64 * at.y + text.len() as i64 + text.as_bytes()[0] as i64 + ratio as i64
}

#[inline(never)]
#[no_mangle]
pub fn choose(choice: &Option<i32>) -> i32 {
    choice.unwrap_or(0)
}

fn main() {
    black_box(choose(black_box(&Some(4))));
    let at = Point { x: 3, y: -4 };
    println!("{}", scale(black_box(-5), black_box(1000), black_box(&at), black_box("abc"), black_box(2.5)));
}
