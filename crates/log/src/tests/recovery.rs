use rowcast_model::ErrorKind;

use super::*;
use crate::Directory;
use crate::faulty::Faulty;

fn small_log() -> Arc<Faulty> {
    let storage = Faulty::new();
    let mut writer = open(&storage, Options { segment_bytes: 400, ..SMALL }).unwrap();
    let shape = shape(&mut writer, "t");
    for unit in 0..5 {
        let mut transaction = writer.begin();
        insert(&mut transaction, &shape, &unit.to_string(), 0).unwrap();
        commit(&mut writer, transaction).unwrap();
        writer.sync().unwrap();
    }
    storage
}

fn segments(storage: &Faulty) -> Vec<String> {
    storage.list().unwrap().into_iter().filter(|name| name.ends_with(".segment")).collect()
}

/// The log must give every row, or say that it is damaged and where. Returns whether it said so.
fn is_reported(storage: &Arc<Faulty>, name: &str) -> bool {
    match open(storage, SMALL).and_then(|writer| rows(&writer.log())) {
        Ok(rows) => assert_eq!(rows, ["t:0", "t:1", "t:2", "t:3", "t:4"]),
        Err(error) => {
            assert!(error.kind == ErrorKind::Gap && error.cause.contains(name), "{error}");
            return true;
        }
    }
    false
}

#[test]
fn any_changed_byte_or_shortened_segment_is_reported() {
    let names = segments(&small_log());
    assert!(names.len() >= 3);
    for name in &names {
        let size = small_log().names.lock()[name].bytes.lock().len();
        // The last 8 bytes of a sealed segment only point to its index, which a full read does not use.
        for offset in 0..size - if Some(name) == names.last() { 0 } else { 8 } {
            let flipped = small_log();
            flipped.names.lock()[name].bytes.lock()[offset] ^= 4;
            assert!(is_reported(&flipped, name), "byte {offset} of {name}");
            let shortened = small_log();
            shortened.names.lock()[name].bytes.lock().truncate(offset);
            assert!(is_reported(&shortened, name), "{name} cut at {offset}");
        }
    }
}

#[test]
fn a_missing_segment_is_reported() {
    for name in &segments(&small_log())[1..] {
        let storage = small_log();
        storage.remove(name).unwrap();
        assert!(is_reported(&storage, name));
    }
}

#[test]
fn a_later_format_is_refused_and_left_alone() {
    let storage = small_log();
    let name = segments(&storage).pop().unwrap();
    let last = storage.names.lock()[&name].clone();
    let mut bytes = last.bytes.lock().clone();
    bytes[8] = 2;
    let checksum = crc32fast::hash(&bytes[..44]);
    bytes[44..48].copy_from_slice(&checksum.to_le_bytes());
    last.bytes.lock().clone_from(&bytes);

    let error = open(&storage, SMALL).err().unwrap();
    assert!(error.cause.contains("format version 2"), "{error}");
    assert_eq!(*last.bytes.lock(), bytes);
}

#[test]
fn a_directory_has_one_user_at_a_time() {
    let directory = tempfile::tempdir().unwrap();
    let first = Directory::lock(directory.path()).unwrap();
    assert!(Directory::lock(directory.path()).err().unwrap().cause.contains("in use"));
    drop(first);
    assert!(Directory::lock(directory.path()).is_ok());
}
