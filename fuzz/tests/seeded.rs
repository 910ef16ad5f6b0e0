//! Each fuzz target's checks, on its seeds and on a fixed sample of damaged ones.

use callgate_fuzz::Target;
use fastrand::Rng;

fn try_sample(target: &Target, count: usize) {
    let (seeds, words) = ((target.seeds)(), target.words.split(' ').collect::<Vec<_>>());
    let mut rng = Rng::with_seed(1);
    let damaged = std::iter::repeat_with(|| {
        let mut input = rng.choice(&seeds).unwrap().clone().into_bytes();
        for _ in 0..rng.u8(1..4) {
            let start = rng.usize(..=input.len());
            let end = input.len().min(start + rng.usize(..3) * rng.usize(..4));
            let word = if rng.u8(..4) == 0 { "" } else { rng.choice(&words).unwrap() };
            input.splice(start..end, word.bytes());
        }
        input
    });
    for input in seeds.iter().map(|seed| seed.clone().into_bytes()).chain(damaged.take(count)) {
        let outcome = std::panic::catch_unwind(|| (target.check)(&input));
        assert!(outcome.is_ok(), "the input was {:?}", String::from_utf8_lossy(&input));
    }
}

macro_rules! samples {
    ($($name:ident: $count:literal),+) => {$(
        #[test]
        fn $name() {
            try_sample(&callgate_fuzz::$name::TARGET, $count);
        }
    )+};
}

samples!(framing: 3000, events: 3000, json: 3000, shell: 600, patches: 400, policy: 400, hooks: 2000);
