#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rowcast_model::fuzzing::name_lists(input));
