//! One step's sandbox, from the paths in its plan to the command that enforces it. Every function here blocks.

use std::fs;
use std::path::{Path, PathBuf};

use muster_core::child::sandbox::{Reach, SandboxSetup};
use muster_core::plan::{CHAIN_DIR, Sandbox, SandboxMode};
use muster_git::Worktree;
use muster_platform::RealPath;
use muster_platform::files::private_scratch;
use muster_platform::process::Shim;
use muster_platform::sandbox::{Access, Means};
use muster_platform::socket::short_temp_dir;
use tempfile::TempDir;

use super::environment::variables;
use super::paths::{leads_out, real};
use super::{PI_FOLDER, SandboxError};
use crate::files::Cannot;

/// In the home folder. Git runs programs that these name.
const GIT_SETTINGS: [&str; 2] = [".gitconfig", ".config/git"];

/// In a project. Other agents start the servers that these name, `muster mcp` and its flags among them.
const MCP_SETTINGS: [&str; 5] = [".mcp.json", ".codex", ".cursor", "opencode.json", "opencode.jsonc"];

/// What is the same for all of a run's sandboxes.
pub(crate) struct Site {
    pub shim: Shim,
    /// `{chain_dir}`.
    pub shared: PathBuf,
    /// The folders of muster, of pi and of the run, and muster's program.
    pub private: Vec<PathBuf>,
}

/// A step, as far as its sandbox depends on it.
pub(super) struct Request<'a> {
    pub sandbox: &'a Sandbox,
    pub cwd: &'a Path,
    pub output: Option<&'a Path>,
    pub worktree: Option<&'a Worktree>,
    pub purpose: Purpose,
    /// What the step that it runs for can write.
    pub outer: Option<&'a Reach>,
    /// What the run's other steps could write, and so fill with links.
    pub earlier: &'a [Reach],
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Step,
    /// A worktree's setup command, which can write that worktree in any mode.
    Setup,
}

pub(crate) struct Confinement {
    pub reach: Reach,
    pub setup: SandboxSetup,
    /// Whether it can write the whole of its working folder.
    pub(super) has_folder: bool,
    temporary: TempDir,
}

impl Confinement {
    /// Without what goes when the step ends.
    pub(super) fn lasting_reach(&self) -> Reach {
        let mut reach = self.reach.clone();
        reach.write.retain(|path| path != self.temporary.path());
        reach
    }
}

impl Drop for Confinement {
    fn drop(&mut self) {
        // `TempDir` gives up at a read-only folder.
        if let Err(error) = muster_git::remove_folder(self.temporary.path()) {
            tracing::warn!(%error, "a sandbox's temporary folder stays");
        }
    }
}

impl Site {
    pub(super) fn confine(&self, request: &Request) -> Result<Confinement, SandboxError> {
        let means = Means::best(&self.shim)?;
        let above = short_temp_dir();
        let folder = above.real_path().and_then(|it| private_scratch(&it)).cannot("make a folder in", &above)?;
        let temporary = folder.path();

        let own = [self.workspace(request)?, vec![temporary.to_owned()]].concat();
        let asked = self.asked(request)?;
        let guarded = self.guarded(request, &asked, means);
        let reach = Reach::new(own.clone(), &asked, &guarded, request.outer);
        // These lie in muster's folder, and are there to be written.
        let of_run = request.worktree.map(|tree| tree.path().to_owned()).into_iter().chain(real(&self.shared));
        let open = Reach { write: own.into_iter().chain(of_run).collect(), protect: guarded };
        for path in reach.write.iter().filter(|path| !open.permits(path)) {
            if let Some(above) = open.protect.iter().rfind(|above| path.starts_with(above)) {
                return Err(SandboxError::Guarded(above.clone()));
            }
        }
        self.check_output(request, &open)?;
        if let Some(path) = reach.protect.first().filter(|_| !means.can_protect()) {
            return Err(SandboxError::CannotProtect(path.clone()));
        }
        for path in reach.write.iter().filter(|path| !path.exists()) {
            if path.extension().is_some() {
                return Err(SandboxError::Missing(path.clone()));
            }
            fs::create_dir_all(path).cannot("make", path)?;
        }

        let has_folder = real(&request.in_worktree(request.cwd)).is_ok_and(|cwd| reach.permits(&cwd));
        let network = request.sandbox.network;
        let access = Access { write: reach.write.clone(), protect: reach.protect.clone(), network };
        let command = means.command(&self.shim, &access).iter().map(|word| word.display().to_string()).collect();
        let setup =
            SandboxSetup::new(command, variables(temporary, &reach, has_folder), reach.notice(temporary, network));
        Ok(Confinement { reach, setup, has_folder, temporary: folder })
    }

    /// muster writes this file for the step, so it must be no way past the sandbox.
    fn check_output(&self, request: &Request, open: &Reach) -> Result<(), SandboxError> {
        let Some(file) = request.output.filter(|file| !file.starts_with(&self.shared)) else { return Ok(()) };
        let real = real(file).cannot("find", file)?;
        if request.outer.is_some_and(|outer| !outer.permits(&real)) {
            return Err(SandboxError::OutsideParent(file.into()));
        }
        // The plan may name one in the checkout.
        let mut guarded = open.protect.iter().filter(|above| request.worktree.is_none_or(|it| it.checkout() != *above));
        match guarded.find(|above| real.starts_with(above) && !open.permits(&real)) {
            Some(above) => Err(SandboxError::Guarded(above.clone())),
            None => Ok(()),
        }
    }

    /// The folders of muster's making that it can write.
    fn workspace(&self, request: &Request) -> Result<Vec<PathBuf>, SandboxError> {
        let is_workspace = request.sandbox.mode == SandboxMode::Workspace;
        let worktree = request.worktree.filter(|_| is_workspace || request.purpose == Purpose::Setup);
        let of_worktree = worktree.into_iter().flat_map(|it| [it.path().to_owned(), it.git_dir(), it.build_dir()]);
        let folders = of_worktree.chain(is_workspace.then(|| self.shared.clone()));
        let made = |folder: PathBuf| fs::create_dir_all(&folder).and_then(|()| real(&folder)).cannot("make", &folder);
        Ok(folders.map(made).collect::<Result<_, _>>()?)
    }

    /// The real paths of the places that its plan names.
    fn asked(&self, request: &Request) -> Result<Vec<PathBuf>, SandboxError> {
        let named = request.sandbox.write.iter().map(|path| match path.strip_prefix(CHAIN_DIR) {
            Ok(inside) => self.shared.join(inside),
            Err(_) => request.in_worktree(path),
        });
        let cwd = request.in_worktree(request.cwd);
        // A link in these may have come with the project, or from another run.
        let folders = [&*cwd, &self.shared].into_iter().chain(request.worktree.map(Worktree::path));
        let its_own = Reach { write: folders.flat_map(real).collect(), protect: Vec::new() };
        let folder = (request.sandbox.mode == SandboxMode::Workspace).then_some(cwd);
        let checked = folder.into_iter().chain(named).map(|path| {
            if request.earlier.iter().chain([&its_own]).any(|reach| leads_out(&path, reach)) {
                return Err(SandboxError::LeadsOut(path));
            }
            Ok(real(&path).cannot("find", &path)?)
        });
        checked.collect()
    }

    /// Whatever holds the run's record, or names code that runs later outside the sandbox.
    fn guarded(&self, request: &Request, asked: &[PathBuf], means: Means) -> Vec<PathBuf> {
        let checkout = request.worktree.map(Worktree::checkout);
        let folders = asked.iter().map(PathBuf::as_path).chain([request.cwd]).flat_map(Path::ancestors);
        // A worktree's `.git` is the child's own: see `muster_git::Git::distrust_repositories`.
        let folders = folders.filter(|folder| request.worktree.is_none_or(|tree| !folder.starts_with(tree.path())));
        let repositories = folders.map(|folder| folder.join(".git"));
        let of_agents = [PI_FOLDER].into_iter().chain(MCP_SETTINGS.into_iter().filter(|_| request.worktree.is_none()));
        let of_agents =
            of_agents.filter(|_| means.can_protect()).map(|name| request.in_worktree(request.cwd).join(name));
        let home = std::env::home_dir().into_iter().flat_map(|home| GIT_SETTINGS.map(|name| home.join(name)));
        let all =
            repositories.chain(of_agents).chain(home).chain(checkout.map(Path::to_owned)).chain(self.private.clone());
        all.filter_map(|path| path.real_path().ok()).collect()
    }
}

impl Request<'_> {
    fn in_worktree(&self, path: &Path) -> PathBuf {
        let tree = self.worktree.filter(|tree| !path.starts_with(tree.path()));
        tree.and_then(|tree| tree.relocate(path)).unwrap_or_else(|| path.to_owned())
    }
}
