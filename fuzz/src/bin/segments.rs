#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rowcast_log::fuzzing::segments(&rowcast_fuzz::parts(input)));
