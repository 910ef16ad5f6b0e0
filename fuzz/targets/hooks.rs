#![cfg_attr(fuzzing, no_main)]

callgate_fuzz::main!(hooks);
