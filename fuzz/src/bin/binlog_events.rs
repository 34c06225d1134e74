#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| rowcast_mysql::fuzzing::binlog_events(&rowcast_fuzz::parts(
    input
)));
