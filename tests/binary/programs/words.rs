struct Words(Vec<u32>);

impl std::fmt::Display for Words {
    #[inline(never)]
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.0.iter().map(|w| w ^ 7).filter(|w| w % 3 == 0).sum::<u32>())
    }
}

fn main() {
    let n = std::env::args().count() as u32;
    println!("{}", Words((0..n * 100).collect()));
}
