//! A locked file that is appended to, or replaced whole.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{self, Path, PathBuf};

use same_file::Handle;

#[derive(Debug)]
pub struct LockedFile {
    pub path: PathBuf,
    /// Absent until the first append creates it.
    file: Option<File>,
    /// The length of the part that counts.
    len: u64,
    /// Whether something that does not count may follow it.
    torn: bool,
    unsynced: bool,
    /// After a failed sync the system may have dropped the data, and would report the next one as a success.
    sync_failed: bool,
}

impl LockedFile {
    /// Locks and reads the file, if there is one.
    pub fn open(path: &Path) -> io::Result<(Self, Vec<u8>)> {
        // Replacing must follow a symbolic link, and must not follow the working directory.
        let path = fs::canonicalize(path).or_else(|_| path::absolute(path))?;
        let mut contents = Vec::new();
        let file = if_present(OpenOptions::new().read(true).write(true).open(&path))?;
        if let Some(mut file) = file.as_ref() {
            lock(file, &path)?;
            file.read_to_end(&mut contents)?;
            if_present(fs::remove_file(replacement(&path)))?;
        }
        let (len, unsynced) = (contents.len() as u64, file.is_some());
        Ok((Self { path, file, len, torn: false, unsynced, sync_failed: false }, contents))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Makes the next append overwrite the last `bytes` bytes.
    pub fn disown(&mut self, bytes: usize) {
        self.len -= bytes as u64;
        self.torn = true;
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let file = match &mut self.file {
            Some(file) => file,
            absent => {
                let file = absent.insert(create(&self.path)?);
                self.sync_failed |= sync_directory(&self.path).is_err();
                file
            }
        };
        if self.torn {
            file.set_len(self.len)?;
            self.torn = false;
        }
        self.unsynced = true;
        file.seek(SeekFrom::Start(self.len))?;
        file.write_all(bytes).inspect_err(|_| self.torn = file.set_len(self.len).is_err())?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    pub fn sync(&mut self) -> io::Result<()> {
        if self.sync_failed {
            return Err(io::Error::other("an earlier sync failed, so the file must be opened again"));
        }
        if let Some(file) = self.file.as_ref().filter(|_| self.unsynced) {
            file.sync_data().inspect_err(|_| self.sync_failed = true)?;
        }
        self.unsynced = false;
        Ok(())
    }

    /// Swaps in new contents, so that a crash leaves either the old or the new.
    pub fn replace(&mut self, contents: &[u8]) -> io::Result<()> {
        let temporary = replacement(&self.path);
        let write = || {
            let mut file = create(&temporary)?;
            file.set_permissions(fs::metadata(&self.path)?.permissions())?;
            file.write_all(contents)?;
            file.sync_all()?;
            fs::rename(&temporary, &self.path).map(|()| file)
        };
        self.file = Some(write().inspect_err(|_| drop(fs::remove_file(&temporary)))?);
        self.settle(contents.len());
        Ok(())
    }

    pub fn remove(&mut self) -> io::Result<()> {
        if self.file.is_some() {
            if_present(fs::remove_file(&self.path))?;
            self.file = None;
            self.settle(0);
        }
        Ok(())
    }

    /// Notes a change to the directory. If that cannot be made durable, the next sync says so.
    fn settle(&mut self, len: usize) {
        (self.len, self.torn, self.unsynced) = (len as u64, false, false);
        self.sync_failed = sync_directory(&self.path).is_err();
    }
}

fn replacement(path: &Path) -> PathBuf {
    path.with_added_extension("compacting")
}

fn create(path: &Path) -> io::Result<File> {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(in_use()),
        opened => opened.and_then(|file| lock(&file, path).map(|()| file)),
    }
}

fn lock(file: &File, path: &Path) -> io::Result<()> {
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => in_use(),
        TryLockError::Error(error) => error,
    })?;
    // A writer that replaced the file has let go of the old one.
    if Handle::from_file(file.try_clone()?)? == Handle::from_path(path)? { Ok(()) } else { Err(in_use()) }
}

fn in_use() -> io::Error {
    io::Error::other("another writer has this file")
}

fn sync_directory(file: &Path) -> io::Result<()> {
    match file.parent() {
        Some(directory) if cfg!(unix) => File::open(directory)?.sync_all(),
        _ => Ok(()),
    }
}

fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
