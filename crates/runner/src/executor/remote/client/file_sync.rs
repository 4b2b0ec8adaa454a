//! For a machine that shares no files: what goes out to the server's replica, and where what comes back belongs.
//!
//! The step's folder here stays the truth. It has the worktree's record without its checkout, and the server keeps
//! its patch and its session current. So `diff`, `apply` and `resume` need no connection to that node.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use muster_core::StepId;
use muster_core::backend::Recipe;
use muster_core::child::{Answer, ChildCommand, ChildEvent};
use muster_core::journal::OutputBaseline;
use muster_core::layout::RunDir;
use muster_core::run::{Effect, Event, Prepare, WorktreeOrder};
use tokio_util::sync::CancellationToken;

use super::RunContext;
use super::paths::PathMap;
use crate::blocking::blocking;
use crate::executor::local::answer;
use crate::executor::local::sandbox::Records;
use crate::executor::local::session::{fork_session, move_session};
use crate::executor::remote::error::RemoteError;
use crate::executor::remote::messages::{self, Files, Opened};
use crate::executor::remote::transfer::{RunPath, Transfer, shared_files};
use crate::files::{Cannot, FileError, read_json};
use crate::worktree::StepWorktree;
use muster_git::Base;

const MAX_REWRITTEN_MESSAGES: usize = 64;

pub(super) struct FileSync {
    dir: RunDir,
    worktree: StepWorktree,
    replica: String,
    /// The state of the owner's `output` file on this machine, before the server could send a new one.
    output_baseline: Option<OutputBaseline>,
    paths: PathMap,
    /// The files that may come back, besides the run's shared ones, and where each belongs.
    expected: HashMap<RunPath, PathBuf>,
    /// Messages to a child in which `paths` has changed something, and which it has yet to hear. The newest is first.
    rewritten: VecDeque<Rewritten>,
}

struct Rewritten {
    sent: String,
    original: Arc<str>,
}

/// Settles what the step starts from, and describes that to the server.
pub(super) async fn offer(
    run: &RunContext,
    step: &StepId,
    prepare: &Prepare,
    cancel: &CancellationToken,
) -> Result<(StepWorktree, Files), RemoteError> {
    let (dir, worktrees, step) = (run.dir.step(step), run.worktrees.cancelled_by(cancel), step.clone());
    let base = match &prepare.worktree {
        Some(WorktreeOrder::Create { group, .. }) => {
            Some(worktrees.base(group, &prepare.cwd, prepare.origin.as_ref()).await?)
        }
        Some(WorktreeOrder::Restore) => None,
        _ => {
            let (git, cwd) = (worktrees.git.clone(), prepare.cwd.clone());
            Some(blocking(move || Base::of(&git, &cwd)).await?.uncommitted())
        }
    };
    run.sandboxes.load().await?;
    let (sandboxes, prepare) = (run.sandboxes.clone(), prepare.clone());
    let (run, journalled) = (run.id.clone(), prepare.remote_copy.clone());
    blocking(move || {
        let replica = match journalled {
            None if base.is_none() => read_json(&messages::replica_name(&dir)).map_err(RemoteError::UnnamedReplica)?,
            journalled => journalled,
        };
        let worktree = match base {
            Some(base) => worktrees.reserve(&step, &base)?,
            None => worktrees.reopen(&step)?,
        };
        if !matches!(prepare.worktree, Some(WorktreeOrder::Create { .. })) {
            sandboxes.store_remote(&prepare, worktree.tree().checkout())?;
        }
        let manifest = Box::new(worktree.tree().manifest(worktree.git())?);
        Ok((worktree, Files::Copied { run, manifest, replica }))
    })
    .await
}

impl FileSync {
    /// Also returns all the files that the server needs before it prepares the step.
    pub async fn start(
        dir: &RunDir,
        worktree: StepWorktree,
        prepare: &Prepare,
        opened: Opened,
    ) -> Result<(Self, Vec<Transfer>), RemoteError> {
        let (dir, prepare) = (dir.clone(), prepare.clone());
        blocking(move || {
            let sync = Self::new(dir, worktree, &prepare, &opened)?;
            let (tree, git, step) = (sync.worktree.tree(), sync.worktree.git(), sync.worktree.dir());
            let (pack, unstored) = (messages::pack(step), messages::unstored_patch(step));
            if let Some(wanted) = &opened.wanted {
                tree.write_pack(git, wanted, &pack)?;
            }
            tree.write_unstored(git, &unstored)?;
            let transfers = sync.first_transfers([&pack, &unstored]);
            // Their transfers hold the files open.
            let _ = (std::fs::remove_file(pack), std::fs::remove_file(unstored));
            Ok((sync, transfers?))
        })
        .await
    }

    fn new(dir: RunDir, worktree: StepWorktree, prepare: &Prepare, opened: &Opened) -> Result<Self, RemoteError> {
        let step = worktree.dir();
        let remote_tree = run_path(&dir, &worktree.folder())?.within(&opened.dir);
        let mut paths = vec![(dir.path().to_owned(), opened.dir.path().to_owned())];
        paths.extend(
            worktree.tree().names_of_checkout(&prepare.cwd).into_iter().map(|name| (name, remote_tree.clone())),
        );
        let mut expected = HashMap::new();
        let patch = worktree.patch_files();
        for file in [patch.originals, patch.changes, messages::setup_patch(step)] {
            expected.insert(run_path(&dir, &file)?, file);
        }
        // An `output` file in the run's shared folder travels with that. Any other gets a stand-in on the server.
        if let Some(file) = prepare.output_file.as_ref().filter(|file| !file.starts_with(dir.shared()))
            && let Some(name) = file.file_name()
        {
            let stand_in = run_path(&dir, &messages::output_folder(step).join(name))?;
            paths.push((file.clone(), stand_in.within(&opened.dir)));
            expected.insert(stand_in, file.clone());
        }
        Ok(Self {
            dir,
            worktree,
            replica: opened.replica.clone(),
            output_baseline: prepare.output_file.as_deref().map(answer::baseline),
            paths: PathMap::new(opened.dir.path(), paths),
            expected,
            rewritten: VecDeque::new(),
        })
    }

    fn first_transfers(&self, [pack, unstored]: [&Path; 2]) -> Result<Vec<Transfer>, RemoteError> {
        let of_run =
            shared_files(&self.dir)?.into_iter().chain([run_path(&self.dir, pack)?, run_path(&self.dir, unstored)?]);
        let files = of_run.map(|name| (name.clone(), name.within(&self.dir))).chain(self.expected.clone());
        Ok(files.filter_map(|(name, file)| Transfer::of(name, &file).transpose()).collect::<Result<_, _>>()?)
    }

    /// Puts an effect in the server's terms. Returns a file that must get there before it.
    pub async fn export(&mut self, effect: &mut Effect) -> Result<Option<Transfer>, RemoteError> {
        let paths = &self.paths;
        match effect {
            Effect::Prepare(step, prepare) => return self.export_prepare(step, prepare).await,
            Effect::Launch(_, launch) => {
                launch.cwd = paths.path(&launch.cwd);
                launch.session = launch.session.as_ref().map(|file| paths.path(file));
                launch.setup.append_prompt = paths.text(&launch.setup.append_prompt);
                launch.setup.notes.iter_mut().for_each(|note| *note = paths.text(note));
                if let Recipe::Shell(script) = &mut launch.recipe {
                    script.env.values_mut().for_each(|value| *value = paths.text(value));
                }
                launch.powers.extensions.iter_mut().for_each(|source| *source = paths.text(source));
            }
            Effect::Send(_, ChildCommand::Prompt(text) | ChildCommand::Steer(text)) => {
                let sent = paths.text(text);
                if sent != **text {
                    self.rewritten.push_front(Rewritten { sent: sent.trim().to_owned(), original: Arc::clone(text) });
                    self.rewritten.truncate(MAX_REWRITTEN_MESSAGES);
                    *text = sent.into();
                }
            }
            Effect::Send(
                _,
                ChildCommand::Answer {
                    answer: Answer::Granted { note: Some(text) } | Answer::Denied { reason: text },
                    ..
                },
            ) => {
                *text = paths.text(text);
            }
            Effect::Inspect(_, cwd, _) => *cwd = paths.path(cwd),
            Effect::Verify(_, shell) => shell.cwd = paths.path(&shell.cwd),
            Effect::Save(step, save) => {
                save.path = paths.path(&save.path);
                // The owner's `output` file is saved on this machine, once the server is done.
                let nested_steps_file = save.output_file.take().filter(|_| !self.is_owner(step));
                save.output_file = nested_steps_file.map(|file| self.paths.path(&file));
            }
            _ => {}
        }
        Ok(None)
    }

    async fn export_prepare(&mut self, step: &StepId, prepare: &mut Prepare) -> Result<Option<Transfer>, RemoteError> {
        prepare.cwd = self.paths.path(&prepare.cwd);
        // The base that the server has been sent is at that ref already.
        prepare.origin = None;
        prepare.verify.iter_mut().for_each(|command| command.cwd = self.paths.path(&command.cwd));
        let writable = prepare.sandbox.iter_mut().flat_map(|sandbox| &mut sandbox.write);
        writable.for_each(|path| *path = self.paths.path(path));
        prepare.output_file = prepare.output_file.as_ref().map(|file| self.paths.path(file));
        let (session, fork, cwd) = (self.dir.step(step).session(), prepare.fork.take(), prepare.cwd.clone());
        let name = run_path(&self.dir, &session)?;
        self.expected.insert(name.clone(), session.clone());
        blocking(move || {
            if let Some(parent) = fork {
                fork_session(&parent, &session, &cwd)?;
            }
            move_session(&session, &cwd).cannot("write", &session)?;
            Ok(Transfer::of(name, &session)?)
        })
        .await
    }

    /// Puts an event in this machine's terms.
    pub async fn import(&mut self, event: &mut Event) -> Result<(), RemoteError> {
        match event {
            // The run knows that a message has been heard by its text, so it must get the text that it wrote.
            Event::Child(_, ChildEvent::Heard(heard)) => {
                let position = self.rewritten.iter().rposition(|message| heard.contains(&message.sent));
                if let Some(message) = position.and_then(|position| self.rewritten.remove(position)) {
                    *heard = heard.replacen(&message.sent, &message.original, 1);
                }
            }
            Event::Prepared(step, Ok(workplace)) if self.is_owner(step) => {
                workplace.remote_copy = Some(self.replica.clone());
                workplace.output_baseline = self.output_baseline.clone();
                // The server's own checkout is only a mirror.
                workplace
                    .worktree
                    .iter_mut()
                    .for_each(|it| it.checkout = Some(self.worktree.tree().checkout().to_owned()));
                let mut worktree = self.worktree.clone();
                let setup = messages::setup_patch(worktree.dir());
                self.worktree = blocking(move || worktree.hand_over(&setup).map(|()| worktree)).await?;
            }
            _ => {}
        }
        Ok(())
    }

    /// Stores a file that has come back. Returns a warning if another step had written it meanwhile.
    pub async fn store(&self, transfer: Transfer, sandboxes: Records) -> Result<Option<String>, RemoteError> {
        if let Some(path) = self.expected.get(&transfer.header.name).cloned() {
            blocking(move || transfer.store(&path)).await?;
            return Ok(None);
        }
        let path = transfer.header.name.within(&self.dir);
        if !path.starts_with(self.dir.shared()) {
            return Err(RemoteError::UnexpectedFile(path));
        }
        blocking(move || {
            sandboxes.check_write(&path)?;
            Ok(store_shared(transfer, &path)?)
        })
        .await
    }

    fn is_owner(&self, step: &StepId) -> bool {
        self.dir.step(step).path() == self.worktree.dir().path()
    }
}

fn run_path(dir: &RunDir, path: &Path) -> Result<RunPath, RemoteError> {
    RunPath::of(dir, path).ok_or_else(|| RemoteError::OutsideRun(path.to_owned()))
}

/// Stores a file of the run's shared folder. A version that its sender has not seen is kept beside it, with a warning.
fn store_shared(transfer: Transfer, path: &Path) -> Result<Option<String>, FileError> {
    static SHARED_FOLDER: Mutex<()> = Mutex::new(());
    let _alone = SHARED_FOLDER.lock();
    let mut warning = None;
    if transfer.overwrites(path).cannot("read", path)? {
        let kept = path.with_added_extension(format!("earlier-{:.8}", uuid::Uuid::new_v4().to_string()));
        std::fs::copy(path, &kept).cannot("write", &kept)?;
        warning =
            Some(format!("two steps wrote {} at once; the earlier text is in {}", path.display(), kept.display()));
    }
    transfer.store(path).map(|()| warning)
}
