#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rowcast_sites::fuzzing::packages(&rowcast_fuzz::parts(input)));
