//! Frames that pass their checksums, and still make no sense.

use rowcast_model::{ErrorKind, Table};

use super::{SMALL, commit, insert, open, rows, shape};
use crate::faulty::Faulty;
use crate::frame::LogFile;

#[test]
fn a_key_past_the_last_column_is_damage() {
    let mut writer = open(&Faulty::new(), SMALL).unwrap();
    let table = Table { key: vec![1], ..shape(&mut writer, "t").table().clone() };
    let (shape, mut transaction) = (writer.shape(table).unwrap(), writer.begin());
    insert(&mut transaction, &shape, "a", 0).unwrap();
    commit(&mut writer, transaction).and_then(|()| writer.sync()).unwrap();
    let error = rows(&writer.log()).unwrap_err();
    assert_eq!(error.kind, ErrorKind::Gap);
    assert!(error.cause.ends_with("a table's key names a column that it lacks"), "{}", error.cause);
}

#[test]
fn no_room_is_made_for_a_block_that_the_file_cannot_hold() {
    let file = LogFile::create(&*Faulty::new(), "f").unwrap();
    let mut header = [(64_u32 << 20).to_le_bytes(), [1, 0, 0, 0], [0; 4]].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    file.write(&header, 0).unwrap();
    let mut payload = Vec::new();
    let error = file.read_frame(&mut 0, &mut payload).unwrap_err();
    assert!(error.cause.ends_with("the file is cut short"), "{}", error.cause);
    assert_eq!(payload.capacity(), 0);
}
