//! pi children. A child's host is the shared [`pool`] or a [`process`] of its own. Both speak pi's RPC mode, so one
//! [`agent`] serves either.

mod agent;
mod installation;
mod pool;
mod process;
mod scripts;

use std::sync::Arc;

use muster_core::child::{Exit, Launch};
use muster_core::plan::Host;

pub(super) use self::installation::Installation;
pub(crate) use self::installation::InstallationError;
pub(super) use self::pool::{Pool, warm as warm_pool};
use super::channel::Channel;
use super::{Shared, unstartable};

/// What pi prints when another pi holds one of its config files. It then goes on with defaults.
const LOCK_WARNING: &str = "Lock file is already being held";

/// Runs the child until it is closed or ends, and its processes are dead.
pub(super) async fn run(shared: &Arc<Shared>, launch: &Launch, run: &mut Channel) -> Exit {
    match run.unless_closed(shared.pi()).await {
        Err(closed) => closed.into(),
        Ok(Err(error)) => unstartable(error),
        Ok(Ok(_)) if launch.host == Host::Pooled => pool::run(shared, launch, run).await,
        Ok(Ok(pi)) => process::run(shared, pi, launch, run).await,
    }
}
