//! What outlives a supervisor: the children's sessions, and the files that they have changed.

use std::path::{Path, PathBuf};

use muster_core::StepId;
use muster_core::acceptance::{Changes, CommandOutcome, Worktree};
use muster_core::journal::{OutputBaseline, Workplace};
use muster_core::run::{Prepare, Save, Saved, Shell};

/// What a file holds once a child has changed it.
pub const CHILDS_TEXT: &str = "written by the child";

#[derive(Clone, Debug)]
pub enum Write {
    Heard(StepId, String),
    Requested(StepId),
    UsedTool(StepId, String),
    File(PathBuf, &'static str),
    /// An `output` file gets this text, from someone other than a child.
    Output(PathBuf, String),
}

/// Each write is kept with the length that the journal had then, so that a crash can undo the later ones.
#[derive(Clone, Default)]
pub struct Disk(pub Vec<(usize, Write)>);

impl Disk {
    pub fn as_of(&self, entries: usize) -> Self {
        Self(self.0.iter().filter(|(mark, _)| *mark <= entries).cloned().collect())
    }

    fn writes(&self) -> impl Iterator<Item = &Write> {
        self.0.iter().map(|(_, write)| write)
    }

    pub fn heard(&self, step: &StepId) -> Vec<String> {
        let of_step = |write: &Write| match write {
            Write::Heard(hearer, text) if hearer == step => Some(text.clone()),
            _ => None,
        };
        self.writes().filter_map(of_step).collect()
    }

    pub fn tools(&self, step: &StepId) -> Vec<String> {
        let of_step = |write: &Write| match write {
            Write::UsedTool(user, tool) if user == step => Some(tool.clone()),
            _ => None,
        };
        self.writes().filter_map(of_step).collect()
    }

    pub fn requests(&self, step: &StepId) -> usize {
        self.writes().filter(|write| matches!(write, Write::Requested(asker) if asker == step)).count()
    }

    fn edits(&self, cwd: &Path) -> Vec<String> {
        let in_folder = |write: &Write| match write {
            Write::File(folder, file) if folder == cwd => Some((*file).to_owned()),
            _ => None,
        };
        self.writes().filter_map(in_folder).collect()
    }

    /// Every text that a file has held. Their number serves as its stamp.
    pub fn versions(&self, path: &Path) -> Vec<&str> {
        let texts = self.writes().filter_map(|write| match write {
            Write::File(folder, file) if folder.join(file) == path => Some(CHILDS_TEXT),
            Write::Output(file, text) if file == path => Some(text.as_str()),
            _ => None,
        });
        texts.collect()
    }

    fn output_state(&self, path: &Path) -> OutputBaseline {
        match self.versions(path).len() {
            0 => OutputBaseline::Absent,
            count => OutputBaseline::Present { stamp: count.to_string() },
        }
    }

    pub fn prepare(&self, step: &StepId, prepare: &Prepare) -> Workplace {
        let path = Path::new("/trees").join(prepare.shared.as_ref().map_or(step, |shared| &shared.name).as_str());
        let (mut workplace, mut worktree) = (Workplace::default(), Worktree::default());
        worktree.cwd = path.clone();
        worktree.path = path;
        workplace.worktree = prepare.worktree.as_ref().map(|_| worktree);
        let cwd = workplace.worktree.as_ref().map_or(&prepare.cwd, |worktree| &worktree.cwd);
        workplace.baseline = prepare.baseline.then(|| self.edits(cwd).len().to_string());
        workplace.output_baseline = prepare.output_file.as_ref().map(|path| self.output_state(path));
        workplace
    }

    /// A file named `staged` is staged too.
    pub fn inspect(&self, cwd: &Path, baseline: &str) -> Changes {
        let files: Vec<String> = self.edits(cwd).into_iter().skip(baseline.parse().unwrap()).collect();
        let mut changes = Changes::default();
        changes.diff = files.iter().map(|file| format!("+++ {file}\n")).collect();
        changes.newly_staged = files.iter().filter(|file| *file == "staged").cloned().collect();
        changes.changed = !files.is_empty();
        changes.files = Some(files);
        changes.root = cwd.to_owned();
        changes
    }

    /// The commands are `true`, `hang`, and the name of a file that must have been changed.
    pub fn verify(&self, shell: &Shell) -> CommandOutcome {
        let (exit_code, duration_ms) = match shell.script.as_str() {
            "hang" => (None, shell.timeout_ms),
            "true" => (Some(0), 50),
            file => (Some(i32::from(!self.edits(&shell.cwd).iter().any(|edited| edited == file))), 50),
        };
        let stderr = if exit_code == Some(1) { format!("{} is missing", shell.script) } else { String::new() };
        let mut outcome = CommandOutcome::default();
        outcome.exit_code = exit_code;
        outcome.timed_out = exit_code.is_none();
        outcome.stderr = stderr;
        outcome.duration_ms = duration_ms;
        outcome
    }

    pub fn save(&mut self, entries: usize, save: &Save) -> Saved {
        let mut saved = Saved::default();
        if let Some(path) = &save.output_file {
            let versions = self.versions(path);
            match save.output_baseline.as_ref().unwrap() {
                OutputBaseline::Unattributed { stamp } if *stamp == versions.len().to_string() => {
                    saved.error = Some("the file is left as it is".into());
                }
                before if *before == self.output_state(path) => {
                    self.0.push((entries, Write::Output(path.clone(), save.text.to_string())));
                }
                _ => saved.written_by_child = versions.last().map(|text| (*text).into()),
            }
        }
        saved.worktree = save.worktree.clone();
        if let Some(worktree) = &mut saved.worktree {
            worktree.patch_path = Some(save.path.with_extension("patch"));
            worktree.files = self.edits(&worktree.cwd);
            worktree.kept = save.keep_worktree.clone();
        }
        saved
    }
}
