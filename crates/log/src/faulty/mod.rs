//! For tests: storage in memory that can fail at any step, and lose what was not synced.

pub mod units;

use std::collections::BTreeMap;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use rowcast_model::Result;

use crate::{Storage, StoredFile};

/// How long a run may go on after a failure or a restart, before it is stopped again.
const AFTERMATH_STEPS: u64 = 30;

/// Runs a workload with a fault at each of its steps in turn, and returns how many steps it has.
///
/// `run` opens what is stored, asserts all that earlier runs promised in its `P`, and does the rest of the work.
/// The fault is a stop, a failure and then a stop, or a failure that the run may outlive. The power goes
/// with the stop, or stays on. So it takes six trials a step to have each kind; the first is the plain power cut.
/// The next run is cut short too, and the one after that must reach the end.
pub fn at_every_step<P: Default>(
    trials_a_step: u64,
    run: impl Fn(&Arc<Faulty>, &mut P) -> Result<()>,
) -> u64 {
    let whole = Faulty::new();
    run(&whole, &mut P::default()).expect("the workload runs with no fault");
    let steps = whole.plan.lock().taken;
    for trial in 0..steps * trials_a_step {
        let (step, mut rng) = (trial % steps, Rng::with_seed(trial));
        let (fails_at, stops_at) = match trial / steps % 3 {
            0 => (None, step),
            1 => (Some(step), step + 1),
            _ => (Some(step), step + 2 + rng.u64(..AFTERMATH_STEPS)),
        };
        let (disk, mut promised, cuts_power) = (Faulty::new(), P::default(), trial / steps % 6 < 3);
        *disk.plan.lock() = Plan { taken: 0, fails_at, stops_at: Some(stops_at) };
        let story = AssertUnwindSafe(|| {
            let _ = run(&disk, &mut promised);
            if cuts_power {
                disk.cut_power(&mut rng);
            }
            disk.fail_after(rng.u64(..AFTERMATH_STEPS));
            let _ = run(&disk, &mut promised);
            for _ in 0..2 {
                disk.cut_power(&mut rng);
                disk.heal();
                run(&disk, &mut promised).expect("the workload goes on");
            }
        });
        let outcome = catch_unwind(story);
        assert!(
            outcome.is_ok(),
            "trial {trial}: fails at {fails_at:?}, stops at {stops_at}, cut: {cuts_power}"
        );
    }
    steps
}

/// A step is any call that changes or syncs something.
#[derive(Default)]
struct Plan {
    taken: u64,
    fails_at: Option<u64>,
    /// This step fails, and every later one.
    stops_at: Option<u64>,
}

impl Plan {
    fn step(&mut self) -> io::Result<()> {
        let step = self.taken;
        self.taken += 1;
        let fails = self.fails_at == Some(step) || self.stops_at.is_some_and(|stop| step >= stop);
        if fails { Err(io::ErrorKind::StorageFull.into()) } else { Ok(()) }
    }
}

enum Change {
    Write(usize, Vec<u8>),
    Resize(usize),
}

fn write(bytes: &mut Vec<u8>, offset: usize, new: &[u8]) {
    bytes.resize(bytes.len().max(offset + new.len()), 0);
    bytes[offset..][..new.len()].copy_from_slice(new);
}

#[derive(Default)]
pub struct FaultyFile {
    /// As they read back.
    pub bytes: Mutex<Vec<u8>>,
    on_disk: Mutex<Vec<u8>>,
    unsynced: Mutex<Vec<Change>>,
    plan: Arc<Mutex<Plan>>,
}

impl FaultyFile {
    /// Takes the unsynced changes to the disk, in pieces, of which only some may last.
    fn write_back(&self, piece_bytes: usize, mut lasts: impl FnMut() -> bool) {
        let mut on_disk = self.on_disk.lock();
        for change in self.unsynced.lock().drain(..) {
            match change {
                Change::Resize(size) if lasts() => on_disk.resize(size, 0),
                Change::Resize(_) => {}
                Change::Write(offset, new) => {
                    let size = piece_bytes.max(new.len() / 16);
                    let pieces = new.chunks(size).enumerate().filter(|_| lasts());
                    pieces.for_each(|(place, piece)| write(&mut on_disk, offset + place * size, piece));
                }
            }
        }
        if lasts() {
            on_disk.resize(self.bytes.lock().len(), 0);
        }
    }
}

type Names = BTreeMap<String, Arc<FaultyFile>>;

enum NameChange {
    Create(String, Arc<FaultyFile>),
    Rename(String, String, Arc<FaultyFile>),
    Remove(String),
}

impl NameChange {
    fn apply(&self, names: &mut Names) {
        if let Self::Rename(old, ..) | Self::Remove(old) = self {
            names.remove(old);
        }
        if let Self::Create(new, file) | Self::Rename(_, new, file) = self {
            names.insert(new.clone(), file.clone());
        }
    }
}

/// One directory.
#[derive(Default)]
pub struct Faulty {
    pub names: Mutex<Names>,
    on_disk: Mutex<Names>,
    unsynced: Mutex<Vec<NameChange>>,
    plan: Arc<Mutex<Plan>>,
    siblings: Mutex<BTreeMap<String, Arc<Faulty>>>,
}

impl Faulty {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    /// Another directory, which shares this one's steps and its power.
    pub fn sibling(&self, name: &str) -> Arc<Self> {
        let new = || Arc::new(Self { plan: self.plan.clone(), ..Self::default() });
        self.siblings.lock().entry(name.into()).or_insert_with(new).clone()
    }

    pub fn fail_after(&self, steps: u64) {
        *self.plan.lock() = Plan { stops_at: Some(steps), ..Plan::default() };
    }

    pub fn heal(&self) {
        *self.plan.lock() = Plan::default();
    }

    /// Any of the unsynced changes of names may last, and any parts of the unsynced writes.
    pub fn cut_power(&self, rng: &mut Rng) {
        let mut on_disk = self.on_disk.lock();
        self.unsynced.lock().drain(..).filter(|_| rng.bool()).for_each(|change| change.apply(&mut on_disk));
        for file in on_disk.values() {
            let (piece_bytes, share) = ([16, 512, 4096][rng.usize(..3)], [0., 0.5, 0.9, 1.][rng.usize(..4)]);
            file.write_back(piece_bytes, || rng.f32() < share);
            file.bytes.lock().clone_from(&file.on_disk.lock());
        }
        self.names.lock().clone_from(&on_disk);
        self.siblings.lock().values().for_each(|sibling| sibling.cut_power(rng));
    }

    fn file(&self, name: &str) -> io::Result<Arc<FaultyFile>> {
        Ok(self.names.lock().get(name).ok_or(io::ErrorKind::NotFound)?.clone())
    }

    fn change(&self, change: NameChange) -> io::Result<()> {
        self.plan.lock().step()?;
        change.apply(&mut self.names.lock());
        self.unsynced.lock().push(change);
        Ok(())
    }
}

impl StoredFile for FaultyFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let bytes = self.bytes.lock();
        let part = bytes.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        buffer.copy_from_slice(part.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn write_all_at(&self, new: &[u8], offset: u64) -> io::Result<()> {
        let outcome = self.plan.lock().step();
        let new = if outcome.is_ok() { new } else { &new[..new.len() / 2] };
        write(&mut self.bytes.lock(), offset as usize, new);
        self.unsynced.lock().push(Change::Write(offset as usize, new.into()));
        outcome
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.bytes.lock().len() as u64)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.plan.lock().step()?;
        self.bytes.lock().resize(size as usize, 0);
        self.unsynced.lock().push(Change::Resize(size as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut plan = self.plan.lock();
        if plan.fails_at == Some(plan.taken) {
            // As on Linux, the writes still read back, and no later fsync takes them to the disk.
            self.unsynced.lock().retain(|change| matches!(change, Change::Resize(_)));
        }
        plan.step().map(|()| self.write_back(usize::MAX, || true))
    }
}

impl Storage for Faulty {
    fn create(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        match self.file(name) {
            Ok(old) => old.truncate(0)?,
            Err(_) => {
                let file = FaultyFile { plan: self.plan.clone(), ..FaultyFile::default() };
                self.change(NameChange::Create(name.into(), file.into()))?;
            }
        }
        self.open(name)
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn StoredFile>> {
        Ok(self.file(name)?)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.names.lock().keys().cloned().collect())
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.change(NameChange::Rename(from.into(), to.into(), self.file(from)?))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.file(name).and_then(|_| self.change(NameChange::Remove(name.into())))
    }

    fn sync_names(&self) -> io::Result<()> {
        self.plan.lock().step()?;
        self.unsynced.lock().clear();
        self.on_disk.lock().clone_from(&self.names.lock());
        Ok(())
    }

    fn locate(&self, name: &str) -> String {
        name.into()
    }
}
