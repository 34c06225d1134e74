//! Lists that may be larger than memory.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};
use std::marker::PhantomData;

use rowcast_model::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::SpooledTempFile;

/// What goes to an engine in one call: this many rows, or about this many bytes.
pub const BLOCK_ROWS: usize = 5000;
const BLOCK_BYTES: usize = 2 << 20;
const IN_MEMORY_BYTES: usize = 1 << 20;
const PAGE_BYTES: usize = 128 << 10;

pub(crate) fn encode(value: &impl Serialize) -> Result<Vec<u8>> {
    postcard::to_stdvec(value).map_err(|error| Error::failed(format!("cannot encode a change: {error}")))
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(malformed)
}

fn malformed(error: postcard::Error) -> Error {
    Error::failed(format!("a stored change cannot be read: {error}"))
        .with_fix("restore the REPL$ tables from a backup, if they were edited")
}

pub fn spool_failed(error: std::io::Error) -> Error {
    Error::io(format_args!("use a temporary file in {}", std::env::temp_dir().display()), &error)
}

/// In memory while it is small, and then in a nameless temporary file.
pub struct Spool<T> {
    file: RefCell<SpooledTempFile>,
    page_bytes: Vec<usize>,
    last_page: Vec<u8>,
    items: u64,
    item: PhantomData<T>,
}

impl<T: Serialize + DeserializeOwned> Default for Spool<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Serialize + DeserializeOwned> Spool<T> {
    pub fn new() -> Self {
        let file = RefCell::new(SpooledTempFile::new(IN_MEMORY_BYTES));
        Self { file, page_bytes: Vec::new(), last_page: Vec::new(), items: 0, item: PhantomData }
    }

    pub fn len(&self) -> u64 {
        self.items
    }

    pub fn is_empty(&self) -> bool {
        self.items == 0
    }

    pub fn push(&mut self, item: &T) -> Result<()> {
        self.last_page = postcard::to_extend(item, std::mem::take(&mut self.last_page)).map_err(malformed)?;
        self.items += 1;
        if self.last_page.len() >= PAGE_BYTES {
            let file = self.file.get_mut();
            file.seek(SeekFrom::End(0))
                .and_then(|_| file.write_all(&self.last_page))
                .map_err(spool_failed)?;
            self.page_bytes.push(self.last_page.len());
            self.last_page.clear();
            self.last_page.shrink_to(2 * PAGE_BYTES);
        }
        Ok(())
    }

    /// Gives each item in order, with its size.
    pub fn for_each(&self, mut visit: impl FnMut(T, usize) -> Result<()>) -> Result<()> {
        let mut visit_page = |mut page: &[u8]| {
            while !page.is_empty() {
                let (item, rest) = postcard::take_from_bytes(page).map_err(malformed)?;
                visit(item, page.len() - rest.len())?;
                page = rest;
            }
            Ok(())
        };
        let (mut offset, mut page) = (0, Vec::new());
        for &bytes in &self.page_bytes {
            page.resize(bytes, 0);
            let mut file = self.file.borrow_mut();
            file.seek(SeekFrom::Start(offset))
                .and_then(|_| file.read_exact(&mut page))
                .map_err(spool_failed)?;
            drop(file);
            offset += bytes as u64;
            visit_page(&page)?;
        }
        visit_page(&self.last_page)
    }
}

impl<G: Ord + Serialize + DeserializeOwned, T: Serialize + DeserializeOwned> Spool<(G, T)> {
    /// Takes the items `rows` at a time, or fewer if they are large, and gives each lot group by group.
    pub fn for_each_group(&self, rows: usize, mut visit: impl FnMut(G, Vec<T>) -> Result<()>) -> Result<()> {
        let (mut groups, mut count, mut bytes) = (BTreeMap::<G, Vec<T>>::new(), 0, 0);
        self.for_each(|(group, item), size| {
            groups.entry(group).or_default().push(item);
            (count, bytes) = (count + 1, bytes + size);
            if count < rows && bytes < BLOCK_BYTES {
                return Ok(());
            }
            (count, bytes) = (0, 0);
            std::mem::take(&mut groups).into_iter().try_for_each(|(group, items)| visit(group, items))
        })?;
        groups.into_iter().try_for_each(|(group, items)| visit(group, items))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_has_moved_to_disk_reads_back_in_bounded_groups_any_number_of_times() {
        let mut spool = Spool::new();
        (0..3000_u32).for_each(|n| spool.push(&(n % 2, format!("{n:2000}"))).unwrap());
        assert!(spool.file.borrow().is_rolled());
        for _ in 0..2 {
            let mut numbers = Vec::new();
            let check = |parity, texts: Vec<String>| {
                assert!(texts.len() * 2000 <= BLOCK_BYTES);
                numbers.extend(
                    texts.iter().map(|text| text.trim().parse::<u32>().unwrap()).filter(|n| n % 2 == parity),
                );
                Ok(())
            };
            spool.for_each_group(BLOCK_ROWS, check).unwrap();
            numbers.sort_unstable();
            assert!(numbers.into_iter().eq(0..3000));
        }
    }
}
