//! The near end of a step whose machine shares no files: what goes out, and where what comes back belongs.
//!
//! The step's folder here stays the truth. It has the worktree's record without its checkout, and the far end keeps
//! its patch and its session current. So `diff`, `apply` and `resume` need no connection to that node.

use std::collections::{HashMap, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use muster_core::StepId;
use muster_core::child::{Answer, ChildCommand, ChildEvent};
use muster_core::layout::RunDir;
use muster_core::run::{Prepare, WorktreeOrder};

use super::paths::PathMap;
use crate::executor::local::step_files::{fork_session, move_session};
use crate::executor::local::{Order, Outcome};
use crate::executor::remote::Home;
use crate::executor::remote::messages::{self, Files, Opened};
use crate::executor::remote::transfer::{Name, Parcel, shared_files};
use crate::files::{read_json, write_json};
use crate::git;
use crate::worktree::{StepWorktree, blocking};

const MAX_UNHEARD: usize = 64;

pub(super) struct Export {
    dir: RunDir,
    worktree: StepWorktree,
    copy: String,
    paths: PathMap,
    /// The files that may come back, besides the run's shared ones, and where each belongs.
    expected: HashMap<Name, PathBuf>,
    /// Messages that `paths` has changed, as sent and as the run wrote them.
    unheard: VecDeque<(String, Arc<str>)>,
}

impl Export {
    /// Settles what the step starts from, and describes that to the far end.
    pub async fn offer(home: &Home, step: &StepId, prepare: &Prepare) -> Result<(StepWorktree, Files), String> {
        let (dir, run, cwd) = (home.dir.step(step), home.id.clone(), prepare.cwd.clone());
        let base = match &prepare.worktree {
            Some(WorktreeOrder::Create { group, .. }) => Some(home.bases.of(group, &cwd).await?),
            Some(WorktreeOrder::Restore) => None,
            _ => Some(blocking(move || git::base(&cwd).map_err(|error| error.to_string())).await?.uncommitted()),
        };
        blocking(move || {
            let copy =
                read_json(&messages::copy_record(&dir)).map_err(|error| error.to_string())?.filter(|_| base.is_none());
            let worktree = match base {
                Some(base) => StepWorktree::reserve(dir, &base)?,
                None => StepWorktree::reopen(dir)?,
            };
            let shipment = Box::new(worktree.shipment()?);
            Ok((worktree, Files::Copied { run, shipment, copy }))
        })
        .await
    }

    /// Gathers all that the far end needs before it prepares the step.
    pub async fn pack(
        home: &Home,
        worktree: StepWorktree,
        prepare: &Prepare,
        opened: Opened,
    ) -> Result<(Self, Vec<Parcel>), String> {
        let (dir, step, Opened { dir: far, copy, wanted }) = (home.dir.clone(), worktree.dir().clone(), opened);
        let there = |path: &Path| Name::of(&dir, path).map(|name| name.within(&far));
        let root = there(&worktree.folder()).ok_or("its worktree is outside its run's folder")?;
        let stand_in = prepare.output_file.as_ref().filter(|file| !file.starts_with(dir.shared()));
        let stand_in =
            stand_in.and_then(|file| Some((messages::output_folder(&step).join(file.file_name()?), file.clone())));
        let mut pairs = vec![(dir.path().to_owned(), far.path().to_owned())];
        pairs.extend(worktree.names_of_checkout(&prepare.cwd).into_iter().map(|checkout| (checkout, root.clone())));
        pairs.extend(stand_in.iter().filter_map(|(stand_in, file)| Some((file.clone(), there(stand_in)?))));
        let own = [worktree.patch_path(), messages::setup_patch(&step)].map(|file| (file.clone(), file));
        let expected = own.into_iter().chain(stand_in).filter_map(|(name, file)| Some((Name::of(&dir, &name)?, file)));
        let (expected, paths) = (expected.collect(), PathMap::new(far.path(), pairs));
        let export = Self { dir, worktree, copy, paths, expected, unheard: VecDeque::new() };
        blocking(move || {
            let bundle = messages::bundle(&step);
            wanted.map(|wanted| export.worktree.bundle(&wanted, &bundle)).transpose()?;
            let parcels = export.parcels(&bundle).map_err(|error| format!("cannot read its files: {error}"));
            let _ = std::fs::remove_file(bundle);
            Ok((export, parcels?))
        })
        .await
    }

    fn parcels(&self, bundle: &Path) -> std::io::Result<Vec<Parcel>> {
        let of_run = shared_files(&self.dir)?.into_iter().chain(Name::of(&self.dir, bundle));
        let files = of_run.map(|name| (name.clone(), name.within(&self.dir))).chain(self.expected.clone());
        files.filter_map(|(name, file)| Parcel::of(name, &file).transpose()).collect()
    }

    /// Puts an order in the far end's terms. Returns the files that must get there before it.
    pub async fn translate(&mut self, step: &StepId, order: &mut Order) -> Result<Option<Parcel>, String> {
        let paths = &self.paths;
        match order {
            Order::Prepare(prepare) => return self.prepare(step, prepare).await,
            Order::Launch(launch) => {
                (launch.cwd, launch.session) =
                    (paths.path(&launch.cwd), launch.session.as_ref().map(|file| paths.path(file)));
                launch.setup.append_prompt = paths.text(&launch.setup.append_prompt);
                launch.powers.extensions.iter_mut().for_each(|source| *source = paths.text(source));
            }
            Order::Send(ChildCommand::Prompt(text) | ChildCommand::Steer(text)) => {
                let sent = paths.text(text);
                if sent != **text {
                    self.unheard.push_front((sent.trim().to_owned(), std::mem::replace(text, sent.into())));
                    self.unheard.truncate(MAX_UNHEARD);
                }
            }
            Order::Send(ChildCommand::Answer {
                answer: Answer::Granted { note: Some(text) } | Answer::Denied { reason: text },
                ..
            }) => {
                *text = paths.text(text);
            }
            Order::Inspect(cwd, _) => *cwd = paths.path(cwd),
            Order::Verify(shell) => shell.cwd = paths.path(&shell.cwd),
            Order::Save(save) => {
                save.path = paths.path(&save.path);
                let theirs = save.output_file.take().filter(|_| !self.is_owner(step));
                save.output_file = theirs.map(|file| self.paths.path(&file));
            }
            Order::Send(_) | Order::Close(_) | Order::Interrupt => {}
        }
        Ok(None)
    }

    fn is_owner(&self, step: &StepId) -> bool {
        self.dir.step(step).path() == self.worktree.dir().path()
    }

    async fn prepare(&mut self, step: &StepId, prepare: &mut Prepare) -> Result<Option<Parcel>, String> {
        prepare.cwd = self.paths.path(&prepare.cwd);
        prepare.output_file = prepare.output_file.as_ref().map(|file| self.paths.path(file));
        let (session, fork, cwd) = (self.dir.step(step).session(), prepare.fork.take(), prepare.cwd.clone());
        let name = Name::of(&self.dir, &session).ok_or("its session is outside its run's folder")?;
        self.expected.insert(name.clone(), session.clone());
        blocking(move || {
            fork.map(|parent| fork_session(&parent, &session, &cwd)).transpose()?;
            move_session(&session, &cwd)
                .and_then(|()| Parcel::of(name, &session))
                .map_err(|error| format!("cannot send {}: {error}", session.display()))
        })
        .await
    }

    /// Stores a file that has come back. Returns a warning if another step had written it meanwhile.
    pub async fn accept(&self, parcel: Parcel) -> Result<Option<String>, String> {
        static SHARED_FOLDER: Mutex<()> = Mutex::new(());
        if let Some(path) = self.expected.get(&parcel.label.name).cloned() {
            return blocking(move || parcel.store(&path).map(|()| None)).await;
        }
        let path = Some(parcel.label.name.within(&self.dir)).filter(|path| path.starts_with(self.dir.shared()));
        let path = path.ok_or("it sent a file of no step's")?;
        blocking(move || {
            let _alone = SHARED_FOLDER.lock();
            let displaced = keep_displaced(&parcel, &path).map_err(|error| format!("{}: {error}", path.display()))?;
            parcel.store(&path)?;
            let warning = |kept: PathBuf| {
                format!("two steps wrote {} at once; the earlier text is in {}", path.display(), kept.display())
            };
            Ok(displaced.map(warning))
        })
        .await
    }

    /// Puts an outcome in this end's terms.
    pub async fn take_in(&mut self, step: &StepId, outcome: &mut Outcome) -> Result<(), String> {
        match outcome {
            // The run knows that a message has been heard by its text.
            Outcome::Child(ChildEvent::Heard(heard)) => {
                let position = self.unheard.iter().rposition(|(sent, _)| heard.contains(sent));
                if let Some((sent, written)) = position.and_then(|position| self.unheard.remove(position)) {
                    *heard = heard.replacen(&sent, &written, 1);
                }
            }
            Outcome::Prepared(Ok(_)) if self.is_owner(step) => {
                let (mut worktree, copy) = (self.worktree.clone(), self.copy.clone());
                self.worktree = blocking(move || {
                    worktree.hand_over(&messages::setup_patch(worktree.dir()))?;
                    write_json(&messages::copy_record(worktree.dir()), &copy).map_err(|error| error.to_string())?;
                    Ok(worktree)
                })
                .await?;
            }
            _ => {}
        }
        Ok(())
    }
}

/// Copies the file that a parcel would wrongly replace to a name beside it.
fn keep_displaced(parcel: &Parcel, path: &Path) -> std::io::Result<Option<PathBuf>> {
    if !parcel.overwrites(path)? {
        return Ok(None);
    }
    let kept = path.with_added_extension(format!("earlier-{:.8}", uuid::Uuid::new_v4().to_string()));
    std::fs::copy(path, &kept).map(|_| Some(kept))
}
