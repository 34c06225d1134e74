//! Standard output, with the extra care that a file needs.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use rowcast_log::WriteBehind;

/// How a line begins in each format.
const LINE_STARTS: [&[u8]; 3] = [b"{\"op\":\"", b"{\"before", b"{\"schema"];

pub struct Output {
    file: File,
    is_regular_file: bool,
    behind: WriteBehind,
}

impl Output {
    /// Takes stdout without its line buffer, which would search every block for its last newline.
    pub fn stdout() -> io::Result<Self> {
        #[cfg(unix)]
        let handle = std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?;
        #[cfg(windows)]
        let handle = std::os::windows::io::AsHandle::as_handle(&io::stdout()).try_clone_to_owned()?;
        let file = File::from(handle);
        let is_regular_file = file.metadata().is_ok_and(|metadata| metadata.is_file());
        Ok(Self { file, is_regular_file, behind: WriteBehind::default() })
    }

    /// Removes half a line that a killed run left at the end of the file, as the next line would be
    /// glued to it. That line was never counted as delivered, so it is printed again.
    pub fn cut_torn_line(&mut self) -> io::Result<()> {
        // Stdout is open for writing only. Where it cannot be opened again, the file is left alone.
        let Some(mut readable) = self.is_regular_file.then(|| File::open("/dev/stdout").ok()).flatten()
        else {
            return Ok(());
        };
        if let Ok(Some(start)) = torn_line_start(&mut readable) {
            self.file.set_len(start)?;
            self.file.seek(SeekFrom::Start(start))?;
        }
        Ok(())
    }

    pub fn write(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match self.file.write(bytes) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) => {
                    self.behind.wrote(&self.file, written);
                    bytes = &bytes[written..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                // Some parents leave their pipes non-blocking.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    std::thread::sleep(std::time::Duration::from_millis(1));
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Lines count as delivered only once they would outlast a power cut.
    pub fn sync(&mut self) -> io::Result<()> {
        self.behind.synced();
        if self.is_regular_file { self.file.sync_data() } else { Ok(()) }
    }
}

pub(crate) fn torn_line_start(file: &mut File) -> io::Result<Option<u64>> {
    let size = file.metadata()?.len();
    let (mut start, mut block) = (size, Vec::new());
    while start > 0 {
        block.resize(start.min(64 << 10) as usize, 0);
        start -= block.len() as u64;
        file.seek(SeekFrom::Start(start))?;
        file.read_exact(&mut block)?;
        if let Some(newline) = block.iter().rposition(|&byte| byte == b'\n') {
            start += newline as u64 + 1;
            break;
        }
    }
    block.resize((size - start).min(8) as usize, 0);
    file.seek(SeekFrom::Start(start))?;
    file.read_exact(&mut block)?;
    let is_ours = LINE_STARTS.iter().any(|ours| ours.iter().zip(&block).all(|(ours, found)| ours == found));
    Ok((start < size && is_ours).then_some(start))
}
