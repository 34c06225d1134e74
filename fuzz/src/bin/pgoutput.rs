#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rowcast_postgres::fuzzing::pgoutput(&rowcast_fuzz::parts(input)));
